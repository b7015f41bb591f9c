"""Parsing PAGE and ALTO documents: transcripts, reading order, line types and page image resolution."""

import pytest
from helpers import BLANK_IMAGE, get_texts_by_id, make_alto_xml, make_page_line, make_page_xml, make_text_region

import hmmhtr
from hmmhtr import InputError, read_corpus

SINGLE_LINE_PAGE = make_page_xml(make_text_region("r", make_page_line("l", "text")))


def test_namespace_variant_bom_and_unknown_elements_are_accepted(write_file):
    body = "<Unknown/>" + make_text_region("r", "<!-- note -->", make_page_line("l", "text", children="<Custom/>"))
    path = write_file("p.xml", "\ufeff" + make_page_xml(body, scheme="https"))
    assert get_texts_by_id(read_corpus(path)) == {"p/l": "text"}


def test_external_entities_are_not_resolved(write_file):
    entity_path = write_file("entity.txt", "external")
    doctype = f'<!DOCTYPE PcGts [<!ENTITY x SYSTEM "{entity_path.as_uri()}">]>'
    path = write_file("p.xml", doctype + make_page_xml(make_text_region("r", make_page_line("l", "a &x; b"))))
    assert read_corpus(path)[0].text == "a b"


def test_each_line_is_returned_once_in_reading_order(write_file):
    reading_order = """<ReadingOrder><OrderedGroup id="g"><RegionRefIndexed index="10" regionRef="last"/>
        <OrderedGroupIndexed id="h" index="2"><RegionRefIndexed index="1" regionRef="inner"/>
        <RegionRefIndexed index="0" regionRef="cell"/></OrderedGroupIndexed></OrderedGroup></ReadingOrder>"""
    unlisted, last, inner, cell = (
        make_text_region(name, make_page_line(f"l{name}", name)) for name in ("unlisted", "last", "inner", "cell")
    )
    body = f'{reading_order}{unlisted}{last}{make_text_region("outer", inner)}<TableRegion id="t">{cell}</TableRegion>'
    corpus = read_corpus(write_file("p.xml", make_page_xml(body)))
    assert [line.text for line in corpus] == ["cell", "inner", "last", "unlisted"]


def test_lines_are_sorted_by_index_attribute(write_file):
    lines = [
        make_page_line(name, name).replace(">", f' index="{index}">', 1)
        for name, index in [("second", 10), ("first", 9)]
    ]
    corpus = read_corpus(write_file("p.xml", make_page_xml(make_text_region("r", *lines))))
    assert [line.text for line in corpus] == ["first", "second"]


def test_transcript_is_the_lowest_index_text_equiv_and_falls_back_to_word_elements(write_file):
    format_text_equiv = '<TextEquiv index="{}"><Unicode>{}</Unicode></TextEquiv>'.format
    words = "".join(f'<Word id="{word}">{format_text_equiv(0, word)}</Word>' for word in ("two", "words"))
    lines = [
        make_page_line("a", None, children=format_text_equiv(2, "secondary") + format_text_equiv(1, "primary")),
        make_page_line("b", "", children=words),
        make_page_line("c", ""),
    ]
    corpus = read_corpus(write_file("p.xml", make_page_xml(make_text_region("r", *lines))))
    assert [line.text for line in corpus] == ["primary", "two words", None]
    assert hmmhtr.evaluate(corpus, {"p/a": "primary", "p/b": "two words", "p/c": "not scored"}).cer == 0


def test_alto_transcript_concatenates_strings_spaces_and_hyphens(write_file):
    elements = '<String CONTENT="a"/><SP/><String CONTENT="rem" SUBS_CONTENT="remark"/><HYP CONTENT="-"/>'
    assert read_corpus(write_file("p.xml", make_alto_xml(f"<TextLine>{elements}</TextLine>")))[0].text == "a rem-"


@pytest.mark.parametrize("image_name", ["doc/p.png", "doc/jpg/p.png"])
def test_page_image_is_resolved_only_within_the_document_directory(image_name, write_file, tmp_path):
    expected = write_file(image_name, BLANK_IMAGE)
    write_file("doc/mets.xml", "<mets/>")
    for directory in "doc", "other":
        write_file(f"{directory}/page/p.xml", SINGLE_LINE_PAGE.replace("p.png", "C:\\scans\\p.png"))
    corpus = read_corpus(tmp_path)
    assert [(line.id, line.image) for line in corpus] == [("doc/page/p/l", expected), ("other/page/p/l", None)]
    assert not corpus.skipped


def test_page_is_not_assigned_the_image_of_another_page(write_file, tmp_path):
    expected = write_file("scans/one/p.png", BLANK_IMAGE)
    for directory in "one", "two":
        write_file(f"pages/{directory}/p.xml", SINGLE_LINE_PAGE)
    assert [line.image for line in read_corpus(tmp_path / "pages", images=tmp_path / "scans")] == [expected, None]
    expected = write_file("flat/p.png", BLANK_IMAGE)
    for stem in "p", "renamed":
        write_file(f"flat/{stem}.xml", SINGLE_LINE_PAGE)
    assert [line.image for line in read_corpus(tmp_path / "flat")] == [expected, None]


def test_documents_for_one_image_are_deduplicated_and_conflicts_are_rejected(write_file, tmp_path):
    write_file("p.png", BLANK_IMAGE)
    write_file("page/p.xml", SINGLE_LINE_PAGE)
    write_file("alto/p.xml", make_alto_xml('<TextLine ID="l"><String CONTENT="text"/></TextLine>'))
    assert get_texts_by_id(read_corpus(tmp_path)) == {"p/l": "text"}
    write_file("page/p.variant.xml", SINGLE_LINE_PAGE.replace(">text", ">other"))
    with pytest.raises(InputError, match=r"p\.variant\.xml.*--include GLOB"):
        read_corpus(tmp_path)
    assert [line.text for line in read_corpus(tmp_path, include="*.variant.xml")] == ["other"]


def test_line_types_are_counted_and_filtered(write_file, run_command):
    lines = (
        '<TextLine ID="a" TAGREFS="T"><String CONTENT="A"/></TextLine><TextLine ID="b"><String CONTENT="b"/></TextLine>'
    )
    path = write_file("p.xml", make_alto_xml(lines, tags='<Tags><OtherTag ID="T" LABEL="DropCapital"/></Tags>'))
    assert "DropCapital (1), default (1)" in run_command("inspect", path).stdout
    assert get_texts_by_id(read_corpus(path, line_types=["default"])) == {"p/b": "b"}
