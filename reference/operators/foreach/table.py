"""The elementwise Foreach operators: each one's name, formula and inputs.

A `Formula` says what is done to one tensor. `as_declared` takes it from an ordinary operator, such
as Add. The loop at the end declares an operator for each name in the table.
"""

from dataclasses import replace

from opcert.reference.operators.binary import arithmetic, division, powers, scaled
from opcert.reference.operators.foreach import formulas
from opcert.reference.operators.foreach.formulas import may_saturate
from opcert.reference.operators.foreach.wrapper import Formula, as_declared, foreach
from opcert.reference.operators.movement.repeating import zeros_like
from opcert.reference.operators.unary import elementary, exp, log, sign, trigonometry

_ADD, _MUL = may_saturate(as_declared(arithmetic.add)), may_saturate(as_declared(arithmetic.mul))
_SUB = as_declared(arithmetic.sub)
_DIV = replace(as_declared(division.div), dtypes=["float"], valid=None)
_MAXIMUM, _MINIMUM = as_declared(arithmetic.maximum), as_declared(arithmetic.minimum)
_POW, _LERP = as_declared(powers.pow_), as_declared(scaled.lerp)
_ADDCMUL, _ADDCDIV = as_declared(scaled.addcmul), as_declared(scaled.addcdiv)
_COPY = Formula(
    lambda x: x, "x, bit for bit, or rounded to nearest even into another float", moves=True
)

#: Grouped by the operators' inputs: x* is a list, `scalars` has one number for each tensor, and any
#: other input is one number for all. An inner key has one name or several, each without "Foreach".
#: An operator whose name ends in Inplace overwrites its first list.
_TABLE: dict[str, dict[str, Formula]] = {
    "x*": {
        "Abs": as_declared(sign.abs_),
        "Acos ACosInplace": as_declared(trigonometry.acos),
        "Asin": as_declared(trigonometry.asin),
        "Atan": as_declared(trigonometry.atan),
        "Copy": _COPY,
        "Cos": as_declared(trigonometry.cos),
        "Cosh": formulas.COSH,
        "Erf": as_declared(elementary.erf),
        "Erfc": formulas.ERFC,
        "Exp": as_declared(exp.exp),
        "Expm1": as_declared(elementary.expm1),
        "Log LogInplace": as_declared(log.log),
        "Log10": formulas.LOG10,
        "Log1p": as_declared(elementary.log1p),
        "Log2": formulas.LOG2,
        "Neg": as_declared(sign.neg),
        "Reciprocal": as_declared(elementary.reciprocal),
        "Sigmoid": formulas.SIGMOID,
        "Sign": as_declared(sign.sign),
        "Sin": as_declared(trigonometry.sin),
        "Sinh": formulas.SINH,
        "Sqrt": as_declared(elementary.sqrt),
        "Tan": as_declared(trigonometry.tan),
        "Tanh": as_declared(elementary.tanh),
        "ZeroInplace": as_declared(zeros_like),
    },
    "x* scalar": {
        "AddScalar": _ADD,
        "SubScalar SubScalarInplace": _SUB,
        "MulScalar MulScalarInplace": _MUL,
        "DivScalar": _DIV,
        "MaximumScalar": _MAXIMUM,
        "MinimumScalar": _MINIMUM,
        "PowScalar": _POW,
    },
    "x* scalars": {
        "AddScalarList": _ADD,
        "SubScalarList": _SUB,
        "MulScalarList": _MUL,
        "DivScalarList": _DIV,
        "MaximumScalarList": _MAXIMUM,
        "MinimumScalarList": _MINIMUM,
        "PowScalarList": _POW,
    },
    "scalar x*": {"PowScalarAndTensor": _POW},
    "x1* x2*": {
        "MulList MulListInplace": _MUL,
        "DivList DivListInplace": _DIV,
        "MaximumList": _MAXIMUM,
        "MinimumList": _MINIMUM,
        "PowList": _POW,
        "BinaryOp": formulas.BY_CODE,
    },
    "x1* x2* alpha": {
        "AddList AddListInplace": formulas.ADD_SCALED,
        "SubList SubListInplace": formulas.SUB_SCALED,
    },
    "x1* x2* weight": {"LerpScalar": _LERP},
    "x1* x2* weight*": {"LerpList": _LERP},
    "x1* x2* x3* scalar": {"AddcmulScalar": _ADDCMUL, "AddcdivScalar": _ADDCDIV},
    "x1* x2* x3* scalars": {
        "AddcmulList AddcmulScalarList": _ADDCMUL,
        "AddcdivList AddcdivScalarList": _ADDCDIV,
    },
}


for _inputs, _formulas in _TABLE.items():
    for _names, _formula in _formulas.items():
        for _name in _names.split():
            foreach(f"Foreach{_name}", _formula, _inputs)
