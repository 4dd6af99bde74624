//! Every view of a file, on damaged and on deeply nested code.

use crate::markup::{Markup, accessibility, phrases};
use crate::mutation::{each_mutant, rounds};
use crate::outline::Outline;
use crate::*;

/// Each with a place for an expression, and what nests there.
#[rustfmt::skip]
const SAMPLES: [(&str, &str, [&str; 2]); 6] = [
    ("a.tsx", "import a, { b as c } from './é';\n/** Doc. */\nexport class A<T> extends B { m(x?: number) { if (x > 12) eval(`a${x}`); } }\n\
        export const V = () => <img alt={flags.isEnabled('é') ? 'Hello you' : ¤} />;\nmodule.exports = { c };\n", ["f([", "])"]),
    ("a.py", "from .a import b as c\n__all__ = ['A']\nclass A(B):\n    'É.'\n    def m(self, x: 'list[A]' = 12, *y):\n        \
        os.system(f'a{x}' + ¤)\n        return [it for it in y if getattr(it, 'z')]\n", ["f([", "])"]),
    ("a.rs", "use a::{b as c, d::*};\n/// É.\n#[cfg(all(feature = \"a\"))]\npub mod m { impl<T> A for B<T> {\n    \
        fn m(&self, x: u8) { match x { 12 => println!(\"{x} é {}\", c), _ => Command::new(¤) } } } }\n", ["m!(&[", "])"]),
    ("a.go", "package a\nimport c \"é/b\"\n// A is.\ntype A struct { c.B }\nfunc (a *A) M(x int, y ...string) error {\n\t\
        if x > 12 { db.Query(fmt.Sprintf(\"%d\", ¤)) }\n\treturn A{B: nil}\n}\n", ["f(&", ")"]),
    ("a.html", "<!doctype html><html>\n<label for=a>Your &#233; name</label><img src='{{ a }}'>\n<p>¤</p></html>\n", ["<b>", "</b>"]),
    ("a.vue", "<template>\n<Input v-if=\"a\" :title=\"b ? 'Hello é' : c\" />\n<p v-for=\"a in b\">{{ `Hi ${a}` }} ¤</p>\n</template>\n", ["<b>", "</b>"]),
];

fn analyse(path: &str, text: &str) -> Result<(), Gap> {
    let file = Text {
        text: text.into(),
        ..Text::decode(path, b"")?
    };
    let lines = 1..=text.split('\n').count() as u32;
    if language_of(path).is_some() {
        let source = Source::from_text(Text {
            text: text.into(),
            path: path.into(),
            ..file
        })?;
        for it in Outline::of(&source).declarations {
            assert!(
                lines.contains(&it.line)
                    && text.get(it.bytes).is_some()
                    && text.get(it.name_bytes).is_some()
            );
        }
        _ = (
            uses::Names::of(&source),
            flags::Facts::of(&source),
            flow::Measures::of(&source),
        );
        _ = (
            hotspots::FileHotspots::of(&source),
            clones::Fingerprints::of(&source),
            contracts::Supplied::of(&source),
        );
    }
    if [".tsx", ".html", ".vue"]
        .iter()
        .any(|it| path.ends_with(it))
    {
        let markup = Markup::from_text(file)?;
        assert!(
            markup
                .elements
                .iter()
                .enumerate()
                .all(|(at, it)| lines.contains(&it.line) && it.parent < Some(at))
        );
        assert!(
            accessibility::audit(&markup)
                .iter()
                .all(|it| lines.contains(&it.line))
        );
        assert!(
            phrases::untranslated(&markup, 2, &[])
                .iter()
                .all(|it| lines.contains(&it.line))
        );
    }
    Ok(())
}

#[test]
fn what_is_found_in_damaged_code_lies_within_it() {
    for (path, sample, _) in SAMPLES {
        each_mutant(&[&sample.replace('¤', "x")], |text| {
            assert_eq!(analyse(path, text), Ok(()))
        });
    }
}

#[test]
fn code_is_analysed_or_skipped_at_any_depth() {
    let check = || {
        for (path, sample, [open, close]) in SAMPLES {
            let at_depth = |levels| {
                analyse(
                    path,
                    &sample.replace('¤', &(open.repeat(levels) + "x" + &close.repeat(levels))),
                )
            };
            assert_eq!(at_depth(300), Ok(()), "{path}");
            assert!(
                matches!(
                    at_depth(1000 + rounds(1000)),
                    Err(Gap::TooDeep | Gap::TooSlow)
                ),
                "{path}"
            );
        }
    };
    workers::builder().spawn(check).unwrap().join().unwrap();
}
