"""Files written by third-party tools. These tests are skipped if the real corpora are not available."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import render_page
from lxml import etree

from hmmhtr import InputError, read_corpus
from hmmhtr.formats.lm_files import read_arpa


@pytest.fixture
def formats_directory(shared_data):
    return shared_data / "formats"


@pytest.fixture
def line_counts(formats_directory):
    """Return the number of TextLine elements in each XML document, by path."""
    paths = sorted(formats_directory.rglob("*.xml"))
    assert len(paths) >= 14
    return {path: len(re.findall(rb"<(?:\w+:)?TextLine[\s>]", path.read_bytes())) for path in paths}


def count_schema_violations(path, schema_directory):
    """Return a Counter of the validation messages for the document at `path`.

    The document's namespace is replaced by that of the closest schema version in `schema_directory`.
    """

    class LocalResolver(etree.Resolver):
        def resolve(self, url, _, context):
            return self.resolve_filename(str(schema_directory / url.rpartition("/")[2]), context)

    parser = etree.XMLParser(no_network=True)
    parser.resolvers.add(LocalResolver())
    namespace = etree.QName(etree.parse(path).getroot()).namespace
    page_version = "2013" if "2013" in namespace else "2019"
    schema_name = "alto-4-4" if "alto" in namespace else f"pagecontent-{page_version}-07-15"
    schema_document = etree.parse(schema_directory / f"{schema_name}.xsd", parser)
    target_namespace = schema_document.getroot().get("targetNamespace")
    schema = etree.XMLSchema(schema_document)
    schema.validate(etree.fromstring(path.read_bytes().replace(namespace.encode(), target_namespace.encode())))
    return Counter(error.message for error in schema.error_log)


def test_parsed_line_count_equals_text_line_element_count(line_counts):
    for path, line_count in line_counts.items():
        if line_count:
            assert len(read_corpus(path)) == line_count, path
        else:
            with pytest.raises(InputError, match="no lines"):
                read_corpus(path)


def test_xml_output_adds_no_schema_violation_and_has_the_same_metrics_as_tsv(
    line_counts, formats_directory, run_command, evaluate_files, model_path, tmp_path
):
    schema_directory = formats_directory / "schemas"
    placeholder_image = render_page(["the old baker mends a boat near the river"] * 12)[0]
    options = "--replace", "--fast", "--set", "max_active=100"
    for index, source_path in enumerate(path for path, line_count in line_counts.items() if line_count):
        input_directory = tmp_path / str(index)
        input_directory.mkdir()
        input_path = shutil.copy(source_path, input_directory)
        if image_path := read_corpus(source_path)[0].image:
            shutil.copy(image_path, input_directory)
        else:
            placeholder_image.save(input_directory / f"{source_path.stem}.png")
        metrics = []
        for output_format in "tsv", "page", "alto":
            output_path = tmp_path / f"{index}-{output_format}"
            run_command("recognize", model_path, input_path, "--format", output_format, *options, "-o", output_path)
            if any(line.text for line in read_corpus(input_path)):
                metrics.append(evaluate_files(input_path, output_path))
            if output_format != "tsv":
                output_violations = count_schema_violations(output_path / source_path.name, schema_directory)
                source_violations = count_schema_violations(source_path, schema_directory)
                assert not output_violations - source_violations, (source_path, output_format)
        assert metrics[1:] == metrics[:-1], source_path


def test_page_and_alto_versions_of_a_document_yield_the_same_lines(formats_directory):
    page_corpus = read_corpus(formats_directory / "bronod/page")
    alto_corpus = read_corpus(formats_directory / "bronod/alto")
    for page_line, alto_line in zip(page_corpus, alto_corpus, strict=True):
        assert (page_line.id, page_line.text, page_line.image) == (alto_line.id, alto_line.text, alto_line.image)
        assert np.array_equal(page_line.region.polygon, alto_line.region.polygon)


def test_third_party_arpa_scores_match_kenlm(formats_directory):
    kenlm = pytest.importorskip("kenlm")
    for stem in "test", "test_nounk", "toy0":
        path = formats_directory / f"arpa/{stem}.arpa"
        model, reference_model = read_arpa(path), kenlm.Model(str(path))
        words = [word for word in model.vocabulary if word[0] != "<"]
        fixed_sentence = [word for word in ("looking", "on", "a", "little", "more", "loin") if word in words]
        for sentence in [*np.random.default_rng(0).choice(words, (200, 5)), fixed_sentence]:
            expected = reference_model.score(" ".join(sentence))
            assert model.costs(sentence).sum() / -np.log(10) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("split_name", ["train", "val"])
def test_iam_distribution_files_match_the_manifests(split_name, shared_data):
    iam_directory = shared_data / "iam"
    (split_path,) = (iam_directory / "splits").glob(f"{split_name[:2]}*")
    actual = read_corpus(iam_directory / "ascii/lines.txt", split=split_path)
    expected = read_corpus(iam_directory / f"{split_name}.tsv")
    assert [(line.id, line.text, line.writer, line.image.resolve()) for line in actual] == [
        (line.id, line.text, line.writer, line.image.resolve()) for line in expected
    ]
