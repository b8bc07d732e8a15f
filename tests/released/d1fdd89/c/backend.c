/* The functions of opcert.h: this file is all that stands between the kernels and opcert. */
#include "kernels.h"

#define BIT(name) OPCERT_DTYPE_BIT(OPCERT_##name)
#define REALS (BIT(FLOAT16) | BIT(BFLOAT16) | BIT(FLOAT32))
#define ANY UINT64_MAX

static const struct kernel {
    const char *op;
    uint64_t dtypes;
    void (*run)(const opcert_call *);
} kernels[] = {
    {"Addr", REALS | BIT(BOOL) | BIT(INT8) | BIT(UINT8), run_addr},
    {"Exp", REALS, run_exp},
    {"Expand", ANY, run_expand},
    {"Round", REALS | BIT(INT32), run_round},
    {"Transpose", ANY, run_transpose},
};

static const struct kernel *kernel_for(const opcert_call *call) {
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(kernels[i].op, call->op) != 0) continue;
        int32_t dtype = call->inputs[0].dtype;
        int served = kernels[i].dtypes & OPCERT_DTYPE_BIT(dtype) && call->outputs[0].dtype == dtype;
        return served ? &kernels[i] : NULL;
    }
    return NULL;
}

int32_t opcert_abi_version(void) { return OPCERT_ABI_VERSION; }

const char *opcert_name(void) { return "c-example"; }

void opcert_declare(opcert_declarations *declarations) { declarations->strided = 1; }

const opcert_pair *opcert_describe(void) {
    static const opcert_pair pairs[] = {{"device", "cpu"}, {"compiler", __VERSION__}, {NULL, NULL}};
    return pairs;
}

int32_t opcert_supports(const opcert_call *entry) { return kernel_for(entry) != NULL; }

int32_t opcert_run(const opcert_call *call, char *message) {
    const struct kernel *kernel = kernel_for(call);
    if (!kernel) return opcert_decline(message, "there is no such kernel");
    if (call->outputs[0].rank > MAX_RANK) return opcert_decline(message, "the rank is above 8");
    kernel->run(call);
    return OPCERT_OK;
}
