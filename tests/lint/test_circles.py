"""Which paths count as an import, in a crate whose module `b` imports `a`."""

import pytest

from lint.circles import circle_in


@pytest.fixture
def circle(tmp_path):
    def find(files):
        rest = {"lib.rs": "pub use crate::{a::A, b::B};", "b.rs": "use crate::a::A;"}
        for name, code in (rest | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(code)
        return circle_in(tmp_path)

    return find


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("a.rs", "use crate::b::B;"),
        ("a.rs", "use crate::{c::{C, D}, b::B};"),
        ("a.rs", "fn f<'x>(_: &'x str) { g('\"', \"//\"); crate::b::h() }"),
        ("a.rs", "use super::b;"),
        ("a/mod.rs", "use super::{b::B, c};"),
        ("a/inner.rs", "use super::super::b::B;"),
        ("a.rs", "mod inner { use super::super::b::B; }"),
        ("a.rs", "#[cfg(test)] mod tests { fn f() {} } use crate::b::B;"),
        ("a.rs", "struct A { #[cfg(test)] n: u8 } use crate::b::B;"),
    ],
)
def test_an_import_back_makes_a_circle(circle, tmp_path, file, code):
    assert sorted(circle({file: code})) == [
        f"a imports b, in {tmp_path / file}",
        f"b imports a, in {tmp_path / 'b.rs'}",
    ]


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("a.rs", "use crate::a::A; pub(crate) fn b() {}"),
        ("a.rs", "use crate::{c::{d, b}};"),
        ("a.rs", "/// See [`crate::b::B`].\n/* crate::b */"),
        ("a.rs", 'const A: [&str; 2] = ["\\" crate::b", r#"" crate::b"#];'),
        ("a/inner.rs", "use super::b::B;"),
        ("a.rs", "mod inner { use super::b; }"),
        ("a.rs", "#[cfg(test)] mod tests { fn f() {} use crate::b::B; }"),
    ],
)
def test_what_only_looks_like_one_does_not(circle, file, code):
    assert circle({file: code}) == []


def test_a_circle_may_pass_through_a_third_module(circle):
    assert len(circle({"a.rs": "use crate::c::C;", "c.rs": "use crate::b::B;"})) == 3
