use std::path::Path;

use super::Script;
use crate::mutation::{self, each_mutant, generators, pick};
use crate::{Effect, Environment, Workspace};

fn workspace() -> Workspace {
    Workspace::new(
        Path::new("/project"),
        Path::new("/project"),
        Some(Path::new("/user")),
    )
}

fn parse(text: &str) -> Script {
    Script::parse(text, &workspace())
}

/// The commands that do real work, with `|` between words.
fn commands(text: &str) -> Vec<String> {
    let script = parse(text);
    assert_eq!(script.hidden, None, "{text}");
    let real = script
        .commands
        .iter()
        .filter(|command| !command.transparent);
    real.map(|it| {
        it.words
            .iter()
            .map(|word| word.text.as_str())
            .collect::<Vec<_>>()
            .join("|")
    })
    .collect()
}

fn files(text: &str) -> Vec<String> {
    let shown = |effect| match effect {
        Effect::Read(path) => format!("<{path}"),
        Effect::Modify(path) => format!(">{path}"),
        _ => "?".into(),
    };
    parse(text)
        .file_effects(&workspace())
        .into_iter()
        .map(shown)
        .collect()
}

#[test]
fn wrappers_quotes_and_grouping_do_not_hide_a_command() {
    for text in [
        "git push",
        "cd repo && git push",
        "(git push)",
        "{ git push; } 2>/dev/null",
        "X=1 git push",
        "timeout -k 1 9 nice -n 5 env -u A X=1 git push",
        r#"g\it "pu"'sh'"#,
        "git > log push",
        "git <<END push\ntext\nEND",
        "bash -lc 'git push'",
        "sh <<'END'\ngit push\nEND",
        "sh <<< 'git push'",
        "sh <<'END' 2>&1 | (cd .)\ngit 'push'\nEND",
        "sh <<END; cd .\ngit push\nEND\n",
        "eval git push",
        "! command git \\\n  push &",
    ] {
        assert_eq!(commands(text), ["git|push"], "{text}");
    }
    assert_eq!(
        commands("echo \"$(git push)\""),
        ["git|push", "echo|$(git push)"]
    );
    assert_eq!(
        commands("cat <<END && git push\ntext\nEND"),
        ["cat", "git|push"]
    );
    assert_eq!(
        commands("sudo -u root git push"),
        ["sudo|-u|root|git|push", "git|push"]
    );
    assert_eq!(commands("echo 'git push' | sh")[1], "git|push");
    assert_eq!(
        commands("echo a b | xargs -I{} cp {} {}.old")[1..],
        ["cp|a|a.old", "cp|b|b.old"]
    );
    assert_eq!(commands(r"find . -exec rm {} \;")[1], "rm|{}");
}

#[test]
fn windows_programs_are_known_without_their_endings_and_its_shells_are_not_followed() {
    for text in ["npm i", "npm.cmd i", "tools/npm.EXE i"] {
        assert_eq!(parse(text).commands[0].program(), Some("npm"), "{text}");
    }
    for text in ["cmd.exe /c 'git push'", "powershell -Command 'git push'"] {
        assert!(parse(text).hidden.is_some(), "{text}");
    }
}

#[test]
fn prose_is_not_a_command() {
    assert_eq!(
        commands("git commit -m \"why git push; matters\""),
        ["git|commit|-m|why git push; matters"]
    );
    let text = "git commit -m \"$(cat <<'EOF'\nwhy `git push`\n\nmatters\nEOF\n)\"";
    assert_eq!(commands(text), ["git|commit|-m|why `git push`\n\nmatters"]);
    assert!(files(text).is_empty());
}

#[test]
fn what_cannot_be_followed_is_marked() {
    let deep = format!("{}true{}", "( ".repeat(5000), " )".repeat(5000));
    for text in [
        "$GIT push",
        "HOME=/usr; $HOME/bin/git push",
        "{git,push}",
        "/usr/bin/gi? push",
        "cat script | sh",
        "sh -c \"$NEXT\"",
        "echo 'unclosed",
        "gi\\\nt push",
        "cat <<END\n`git push`\nEND",
        "echo ${x:-`git push`}",
        "echo `echo \\`git push\\``",
        &deep,
    ] {
        assert!(parse(text).hidden.is_some(), "{text}");
    }
}

#[test]
fn a_long_chain_is_followed_to_its_end() {
    assert_eq!(commands(&vec!["true"; 5000].join(" && ")).len(), 5000);
    assert_eq!(
        commands(&vec!["(a $(b) $HOME)"; 5000].join("&&")).len(),
        10_000
    );
}

#[cfg(unix)]
#[test]
fn files_are_found_from_the_directory_of_their_command() {
    assert_eq!(
        files("cd src && echo > a 2>&1; (cd b; rm c); cat d"),
        [">src/a", ">src/b/c", "<src/d"]
    );
    assert_eq!(
        files("sed -i s/a/b/ x; cp y ~/z; grep word w >/dev/null"),
        [">x", "<y", ">/user/z", "<w"]
    );
    assert_eq!(files("if true; then cd a; fi; echo > b"), ["?"]);
    assert_eq!(files("echo $USER"), ["?"]);
    assert_eq!(
        files("cd a && cat \"$PWD/b\" ${HOME}/c"),
        ["<a/b", "</user/c"]
    );
    assert!(files("ls *.rs; git show HEAD@{1}").is_empty());
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

const SAMPLES: &[&str] = &[
    "cd a && X=1 timeout 9 git -C b push 2>&1 | tee \"$HOME/log\" # why",
    "git commit -m \"$(cat <<'EOF'\nwhy `x`\nEOF\n)\"; sh <<END 2>&1 | (cd .)\nrm $'a' ~/b\nEND\n",
    "for f in *.rs; do echo a b | xargs -I{} cp {} ${f%.rs}; done; find . -name x -exec rm {} \\;",
    "case $1 in a) [ -f b ] || eval \"rm `ls`\";; esac; f() { export A=(1 2); ((i++)); } > c",
];

#[test]
fn no_text_after_a_command_hides_it_unnoticed() {
    each_mutant(SAMPLES, |text| {
        let script = parse(&format!("first one;\n{text}"));
        let is_listed = script
            .commands
            .first()
            .is_some_and(|it| it.program() == Some("first"));
        let is_doubted = || {
            script
                .file_effects(&workspace())
                .iter()
                .any(|it| matches!(it, Effect::Unknown(_)))
        };
        assert!(if script.hidden.is_some() {
            is_doubted()
        } else {
            is_listed
        });
    });
}

#[test]
fn any_text_can_be_foreseen_and_values_that_multiply_come_to_an_end() {
    let foresee = |text: &str| {
        let mut script = parse(text);
        super::Foresight {
            workspace: &workspace(),
            env: &Environment::default(),
            is_wanted: &|_| true,
            rehearse: &mut |_, _| Some("a\né b\n".into()),
        }
        .fill_in(&mut script);
        script
    };
    each_mutant(SAMPLES, |text| _ = foresee(text));
    assert!(
        foresee(&format!("a=xy; {} rm $a", "a=$a$a; ".repeat(100)))
            .foreseen
            .is_empty()
    );
    assert!(
        foresee(&format!("rm {}", "{a,b}".repeat(100)))
            .foreseen
            .is_empty()
    );
    assert_eq!(
        foresee("for f in a b; do cp $f $f.old; done")
            .foreseen
            .len(),
        2
    );
}

#[test]
fn any_argument_comes_through_any_wrappers_as_it_is() {
    for mut random in generators(200) {
        let argument = mutation::mutant(SAMPLES, &mut random).replace('\0', "");
        let mut text = format!("show {}", quoted(&argument));
        for _ in 0..random.usize(..4) {
            let wrapper = pick(
                &[
                    "sh -c @",
                    "eval @",
                    "env A=1 bash -ec @",
                    "{ #; }",
                    "( # )",
                    "true && #",
                ],
                &mut random,
            );
            text = if wrapper.contains('@') {
                wrapper.replace('@', &quoted(&text))
            } else {
                wrapper.replace('#', &text)
            };
        }
        let script = parse(&text);
        let found = script
            .commands
            .iter()
            .find(|it| it.program() == Some("show"));
        let values = found.map(|it| Vec::from_iter(it.arguments().iter().map(|word| word.value())));
        assert!(
            script.hidden.is_some() || values == Some(vec![Some(&*argument)]),
            "{text:?}: {values:?}"
        );
    }
}

#[test]
fn every_kind_of_deep_nesting_is_marked() {
    for (start, open, close, end) in [
        ("", "{ ", ";}", ""),
        ("", "a \"$(", ")\"", ""),
        ("a ", "${a:-", "}", ""),
        ("", "if a;then ", ";fi", ""),
        ("for ((", "a=", "", ";;)); do b; done"),
        ("", "env ", "", ""),
        ("", "eval ", "", ""),
    ] {
        // A long run reaches the longest command that `bash` takes.
        let levels = mutation::rounds(8000).clamp(8000, 120_000) / (open.len() + close.len());
        let text = [start, &open.repeat(levels), "x", &close.repeat(levels), end].concat();
        assert!(parse(&text).hidden.is_some(), "{open}");
    }
}

#[test]
fn commands_that_multiply_are_not_followed_to_their_end() {
    let multiply = |inner: String, _| {
        format!(
            "echo {}| xargs -IX sh -c {}",
            "a ".repeat(99),
            quoted(&inner)
        )
    };
    let script = parse(&((0..5).fold("true".into(), multiply) + "; git push"));
    assert_eq!(
        script.hidden.as_deref(),
        Some("it starts too many commands to follow")
    );
    assert_eq!(script.commands.last().unwrap().program(), Some("git"));
    assert_eq!(
        files(&format!("echo {0} | xargs -Ia rm {0}", "a".repeat(60_000))),
        ["?"]
    );
    assert_eq!(
        files(&(format!("cd {}; ", "a".repeat(40)).repeat(2500) + "rm b")),
        ["?"]
    );
}
