"""Which of a test's cases run, and in what order.

queue.py         all of them, in batches
budget.py        budgets of time and of work
budget_queue.py  as many as a budget allows, with those first that cover the most
"""
