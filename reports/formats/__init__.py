"""The formats of a report. All are rendered from the records in ../records/.

folder.py       writing every format into the output folder
json_report.py  report.json, from which the others can be made again
junit.py        junit.xml
markdown.py     report.md
html/           report.html
terminal.py     the summary at the end of a run
answer.py       the same, for a check of one kernel
baseline.py     the small file that stands in for an earlier report in a gate
"""
