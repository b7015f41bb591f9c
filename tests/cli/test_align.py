"""The align command."""

import json


def test_align_ranks_mismatched_transcripts_first(run_command, write_manifest, read_tsv_rows, model_path, validation):
    first_line, second_line, *other_lines = validation
    swapped_rows = [(first_line.image, second_line.text), (second_line.image, first_line.text)]
    write_manifest("lines.tsv", other_lines, swapped_rows)
    result = run_command("align", model_path, "lines.tsv", "--worst", "worst.tsv")
    assert {row[0] for row in read_tsv_rows("worst.tsv")[:2]} == {first_line.id, second_line.id}
    alignment = json.loads(result.stdout.splitlines()[0])
    words = ["".join(character["text"] for character in word["characters"]) for word in alignment["words"]]
    assert " ".join(words) == other_lines[0].text
