"""JUnit XML. A warning passes, a known failure is skipped, and a case not run is an error."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from anybolt_spec.reports import transcript_line
from anybolt_spec.results import Report
from anybolt_spec.text import printable

_ELEMENTS = {
    "fail": "failure",
    "fixed": "failure",
    "not run": "error",
    "known": "skipped",
    "warn": "system-out",
}


def to_junit(report: Report) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=printable(report.client))
    for result in report.results:
        group = f"{printable(report.client)}.{result.dialect}.{result.transport}"
        case = SubElement(
            suite, "testcase", classname=group, name=result.case, time=str(result.seconds)
        )
        label = result.status if result.label == "follows" else result.label
        if label in _ELEMENTS:
            paragraphs = [printable(f"{heading}: {text}") for heading, text in result.explanation()]
            detail = SubElement(case, _ELEMENTS[label])
            detail.text = "\n".join([*paragraphs, *map(transcript_line, result.transcript)])
            if label != "warn":
                detail.set("message", paragraphs[0])
    if report.untested:
        SubElement(suite, "system-out").text = "\n".join(report.notes())
    suite.set("tests", str(len(report.results)))
    for total, tag in [("failures", "failure"), ("errors", "error"), ("skipped", "skipped")]:
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
