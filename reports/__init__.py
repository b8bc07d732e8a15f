"""What a run found, and the files in which it is written down.

records/      the records of a report, from `Report` down to `Failure`
ledger.py     what became of each case of a test
verdicts.py   what the results add up to: verdicts and the exit status
ci.py         how a result shows in pytest and in junit.xml
merge.py      joining the reports of shards
sweep.py      joining and describing the results of a sweep
masking.py    a report without its secrets
migration.py  bringing the files of earlier releases to today's form
files.py      writing files and shell commands safely

formats/      report.json, report.html, report.md, junit.xml and the terminal summary
text/         the wording that those formats share
examples/     stored examples
diff/         comparing two reports
"""
