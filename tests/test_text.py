import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quickstudy as qs
from quickstudy import text

TOML = '# 25 °C\nenv = "Kühler"\nsteps = 1_000\n\n[settings]\nhidden = [32, 32]\n'
TABLE = {"env": "Kühler", "steps": 1000, "settings": {"hidden": [32, 32]}}


def read(folder, data):
    (folder / "run.toml").write_bytes(data)
    return text.read_toml(folder / "run.toml")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_toml_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    assert read(tmp_path, TOML.replace("\n", ending).replace(" = ", "\xa0= ").encode(encoding)) == TABLE


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a = 1\ngamma = 0,9", "line 2.*decimals take a point"),
        (b"#" * 1_000_001, "too large"),
        (b"a" + b".a" * 400_000 + b" = 1", "nested more than 32"),
        (b"[a" + b'."a"' * 200_000 + b"]", "nested more than 32"),
        (b"a = " + b"[" * 100_000, "nested more than 32"),
        (b"a = " + b"[" * 40 + b"]" * 40, "nested more than 32"),
        (b"a = " + b"9" * 5_000, "not valid TOML"),
        (b"PK\x03\x04...", "workbook"),
        (b"{\\rtf1\\ansi steps = 1}", "rich text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_toml_is_explained(tmp_path, data, message):
    with pytest.raises(qs.Error, match=message):
        read(tmp_path, data)


def test_a_long_list_of_decimals_is_not_a_deep_key(tmp_path):
    assert read(tmp_path, b"low = [" + b"0.5," * 100 + b"]") == {"low": [0.5] * 100}


def test_only_an_ordinary_file_is_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [("pipe", "not an ordinary file"), (".", "a folder"), ("absent", "cannot be read")]:
        with pytest.raises(qs.Error, match=message):
            text.read_toml(tmp_path / name)


@settings(max_examples=100)
@given(st.integers(0, len(TOML)), st.integers(0, 5), st.binary(max_size=6), st.sampled_from(["utf-8", "utf-16"]))
def test_damaged_toml_gives_a_table_or_an_error_that_names_the_file(tmp_path_factory, at, cut, junk, encoding):
    data = TOML.encode(encoding)
    try:
        assert isinstance(read(tmp_path_factory.getbasetemp(), data[:at] + junk + data[at + cut :]), dict)
    except qs.Error as fault:
        assert "run.toml" in str(fault)
