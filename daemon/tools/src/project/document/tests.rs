use super::*;

/// Each item's title, after `+` if it is documented and `-` if not.
fn survey(file: &str, text: &str) -> String {
    let items = items(
        &Text::decode(file, text.as_bytes())
            .and_then(Source::from_text)
            .unwrap(),
        Style::Jsdoc,
    );
    Vec::from_iter(
        items
            .iter()
            .map(|it| format!("{}{}", if it.is_documented { '+' } else { '-' }, it.title)),
    )
    .join(" ")
}

#[test]
fn javascript_exports_are_found_in_all_their_forms() {
    let text = r#"/** Of `first`, not of the file. */
export function first(a: string): void;
export function first(a: any) { return /[{'"]/.test(a); }
const sample = `
export function quoted() {}
`;
export const arrow = async (a) => a;
export const number = (1 + 2);
/** Yes. */
@Component({
  a: 1,
})
export class Card {
  constructor() {}
  // Not a doc comment.
  draw() {
    if (a) {}
  }
  private hide() {}
}
function later() {}
function internal() {}
export type { Other } from "./other";
export interface Shape {
  area(): number;
}
export { later as sooner };
exports.old = function () {};
export default function () {}
"#;
    assert_eq!(
        survey("a.ts", text),
        "-the file +function first -function arrow +type Card -method Card.draw -function later \
         -interface Shape -method Shape.area -function old -function default"
    );
}

#[test]
fn python_definitions_are_public_by_name_and_place() {
    let text = r#"#!/usr/bin/env python
"""The module.

def quoted(): pass
"""
def long(
    a: dict = {"k": 1},
) -> int:  # remark
    r'''Yes.'''
    def inner(): pass
class Card:
    @property
    def size(self): return 1
    @size.setter
    def size(self, value): pass
    def _hide(self): pass
class _Hidden:
    def show(self): pass
async def short(): "Yes."
"#;
    assert_eq!(
        survey("a.py", text),
        "+the file +function long -type Card -method Card.size +function short"
    );
}

#[test]
fn rust_items_are_public_by_keyword_or_by_their_trait() {
    let text = r##"/// Yes.
#[derive(
    Debug,
)]
pub struct Card<'a>(&'a str);
const SAMPLE: (&str, char) = (r#"
pub fn quoted() {"#, '{');
pub(crate) fn internal() {}
/// Yes.
pub fn before() {
}
pub const unsafe fn after() {}
pub trait Shape {
    fn area(&self) { fn inner() {} }
}
impl Shape for Card<'_> {
    fn area(&self) {}
}
#[doc(hidden)]
pub enum Secret {}
#[cfg(test)]
mod tests {
    pub fn helper() {}
}
pub type Last = u8;
"##;
    assert_eq!(
        survey("a.rs", text),
        "-the file +type Card +function before -function after -interface Shape -method Shape.area -type Last"
    );
}

#[test]
fn go_names_are_public_by_their_first_letter() {
    let text = "// Package a.\npackage a\nvar s = `\nfunc Quoted() {}`\n// Yes.\ntype Card struct {\n\tSize int\n}\n\
                func (c *Card) Draw() {}\nfunc (h hidden) Draw() {}\nfunc low() {}\n//go:noinline\nfunc Top() {}\n\
                type (\n\t// Yes.\n\tID int\n\tPair[T any] struct{}\n)\n";
    assert_eq!(
        survey("a.go", text),
        "+the file +type Card -method Card.Draw -function Top +type ID -type Pair"
    );
}
