"""The consumers of the engine's events: the report of a run, and its progress.

builder.py      the report that the events so far make, and the exit status
recorder.py     keeping that report on disk, from the start of a run to its end
checkpoints.py  writing it in the background
output.py       taking over the output folder
progress.py     the progress that `opcert run` and `opcert sweep` show
heartbeat.py    a line now and then, for a log
"""
