"""`hmmhtr combine` on the files of several toolkits, and the oracle of `compare`."""

import json

import pytest
from helpers import make_alto_xml, make_page_xml, make_text_region

TABLE = "id\ttext\np/l1\tthe cot\n"
FORMS = "jsonl", "jsonl line", "percent", "csv", "trailing", "pylaia line", "pylaia words", "page", "alto"
COORDINATES = '<Coords points="0,0 99,0 99,20 0,20"/>'


def make_file(form, confidence):
    """Return the name and the content of a file whose line p/l1 is "the cat", with `confidence` for "cat"."""
    words = {"the": 0.9, "cat": confidence}
    page_words = "".join(
        f'<Word id="{word}">{COORDINATES}<TextEquiv conf="{value}"><Unicode>{word}</Unicode></TextEquiv></Word>'
        for word, value in words.items()
    )
    page_line = (
        f'<TextLine id="l1">{COORDINATES}{page_words}<TextEquiv><Unicode>the cat</Unicode></TextEquiv></TextLine>'
    )
    alto_words = "<SP/>".join(f'<String CONTENT="{word}" WC="{value}"/>' for word, value in words.items())
    json_words = [{"text": word, "confidence": value} for word, value in words.items()]
    return {
        "jsonl": ("b.jsonl", json.dumps({"id": "p/l1", "text": "the cat", "words": json_words})),
        "jsonl line": (
            "b.jsonl",
            json.dumps({"image": "p\\l1.png", "text": "the cat", "words": None, "conf": confidence}),
        ),
        "percent": ("b.tsv", f"id\ttext\tconf\np/l1\tthe cat\t{100 * confidence}\n"),
        "trailing": ("b.tsv", f"p/l1\tthe cat\t{confidence}\n"),
        "csv": ("b.csv", f"id,text,confidence\np/l1,the cat,{confidence}\n"),
        "pylaia line": ("b.txt", f"p/l1 {confidence} the cat\n"),
        "pylaia words": ("b.txt", f"p/l1 0.70 ['0.90', '{confidence}'] the cat\n"),
        "page": ("p.xml", make_page_xml(make_text_region("r", page_line))),
        "alto": (
            "p.xml",
            make_alto_xml(f'<TextLine ID="l1" HPOS="0" VPOS="0" WIDTH="99" HEIGHT="20">{alto_words}</TextLine>'),
        ),
    }[form]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("confidence", "expected"), [(0.95, "the cat"), (0.45, "the cot")])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_files_confidence_decides_against_the_default(run_command, write_file, form, confidence, expected, is_first):
    systems = [write_file("a.tsv", TABLE), write_file(*make_file(form, confidence))]
    (row,) = run_command("combine", *systems[:: -1 if is_first else 1]).stdout.splitlines()[1:]
    assert row.endswith(f"l1\t{expected}")


def test_no_line_is_lost_when_a_system_lacks_it(run_command, write_file):
    systems = write_file("a.tsv", TABLE), write_file("b.tsv", "id\ttext\np/l2\tsat\np/l1\tthe cot\n")
    result = run_command("combine", *systems)
    assert result.stdout == f"{TABLE}p/l2\tsat\n"
    assert "a.tsv lacks 1 lines" in result.stderr


def test_a_directory_votes_on_lines_that_only_a_later_system_names(run_command, write_file):
    write_file("texts/l1.txt", "a")
    write_file("texts/l2.txt", "b")
    systems = write_file("a.tsv", "id\ttext\nl1\ta\n"), "texts", write_file("c.tsv", "id\ttext\nl1\ta\nl2\tc\n")
    assert run_command("combine", *systems).stdout == "id\ttext\nl1\ta\nl2\tb\n"


def test_weights_that_are_tuned_on_other_files_apply_and_enter_the_protocol(run_command, write_file, evaluate_files):
    for name, text in ("a", "x"), ("b", "x"), ("c", "y"):
        write_file(f"{name}.tsv", f"id\ttext\nl1\t{text}\n")
        write_file(f"{name}-val.tsv", f"id\ttext\nv1\t{text} z\n")
    systems = "a.tsv", "b.tsv", "c.tsv"
    options = [item for name in "abc" for item in ("--val-system", f"{name}-val.tsv")]
    run_command("combine", *systems, "--val", write_file("val.tsv", "id\ttext\nv1\ty z\n"), *options, "-o", "out.tsv")
    figures = evaluate_files("c.tsv", "out.tsv")
    assert (figures["cer"], figures["protocol"]["tuned_on_these_lines"]) == (0, False)
    run_command("combine", *systems, "--val", "c.tsv", "-o", "tuned.tsv")
    assert evaluate_files("c.tsv", "tuned.tsv")["protocol"]["tuned_on_these_lines"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.tsv"], "at least two"),
        (["a.tsv", "b.tsv", "--weight", "1"], "once for each"),
        (["a.tsv", "b.tsv", "--confidence-weight", "nan"], "from 0 to 1"),
        (["a.tsv", "b.tsv", "-o", "a.tsv", "--overwrite"], "input"),
        (["a.tsv", "other.tsv"], "has no line of a.tsv"),
        (["a.tsv", "b.tsv", "--val", "other.tsv"], "--val-system"),
        (["a.tsv", "negative.tsv"], "confidence '-2'"),
        (["a.tsv", "long.tsv"], "limit"),
    ],
)
def test_invalid_input_is_refused(run_command, write_file, arguments, message):
    write_file("a.tsv", TABLE)
    write_file("b.tsv", TABLE)
    write_file("other.tsv", "id\ttext\nq9\tx\n")
    write_file("negative.tsv", "id\ttext\tconfidence\np/l1\tx\t-2\n")
    write_file("long.tsv", f"id\ttext\np/l1\t{'word ' * 500}\n")
    assert message in run_command("combine", *arguments, expect_error=True).stderr


def test_the_oracle_takes_the_best_system_for_each_line(run_command, write_file):
    rows = {"reference": ("aa bb", "cc dd"), "a": ("aa bb", "xx xx"), "b": ("xa bb", "cx dd")}
    paths = [write_file(f"{name}.tsv", "id\ttext\nl1\t{}\nl2\t{}\n".format(*texts)) for name, texts in rows.items()]
    oracle = json.loads(run_command("compare", *paths, "--json").stdout)["oracle"]
    assert (oracle["cer"], oracle["wer"]) == (1 / 10, 1 / 4)
    assert "for each line: CER 10.00" in run_command("compare", *paths).stdout
