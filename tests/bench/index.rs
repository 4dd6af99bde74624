//! The code index, at 500,000 lines and at a tenth of that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::report;
use crate::support::*;
use crate::usage::memory;

const LINES_A_FILE: usize = 200;

pub fn run() {
    let [small, large] = [50_000, 500_000].map(measure);
    println!(
        "{:<56}{:>7.2} times",
        "ten times the lines take",
        large.as_secs_f64() / small.as_secs_f64()
    );
}

fn measure(lines: usize) -> Duration {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    let words: Vec<String> = (0..8000)
        .map(|_| {
            (0..random.usize(3..9))
                .map(|_| random.lowercase())
                .collect()
        })
        .collect();
    let files: Vec<_> = (0..lines / LINES_A_FILE)
        .map(|number| file(number, &words, &mut random))
        .collect();
    files
        .iter()
        .for_each(|(path, text)| world.write(path, text));
    println!(
        "{lines} lines, {} MB in {} files:",
        files.iter().map(|it| it.1.len()).sum::<usize>() / 1_000_000,
        files.len()
    );
    world.configure(
        json!({ "plugins": ["semantic-search-indexer"], "index": { "idleSeconds": 5 } }),
    );
    let call = |rpc: &mut Rpc, name: &str, input: Value| {
        let began = Instant::now();
        let result = rpc.call(
            "tool/call",
            json!({ "cwd": world.project, "env": {}, "name": name, "input": input }),
        );
        assert_eq!(result["isError"], false, "{result}");
        (began.elapsed(), text(&result["content"]).to_owned())
    };
    let (mut rpc, mut other, is_done, pid) = (
        world.rpc(),
        world.rpc(),
        AtomicBool::new(false),
        world.daemon_pid(),
    );
    let mut read = || {
        call(
            &mut other,
            "read",
            json!({ "path": files[0].0, "limit": 5 }),
        )
        .0
    };
    report("  another call, before", (0..50).map(|_| read()).collect());

    let mut search = |query: &str| call(&mut rpc, "semantic_search", json!({ "query": query }));
    let (first, meanwhile) = std::thread::scope(|threads| {
        let paced =
            std::iter::repeat_with(|| (std::thread::sleep(Duration::from_millis(50)), read()).1);
        let meanwhile = threads.spawn(|| {
            paced
                .take_while(|_| !is_done.load(Ordering::Relaxed))
                .collect::<Vec<_>>()
        });
        let first = search(&words[0]).0;
        is_done.store(true, Ordering::Relaxed);
        (first, meanwhile.join().unwrap())
    });
    report("  the first search, which indexes", vec![first]);
    report(
        "  another call meanwhile, the slowest",
        Vec::from_iter(meanwhile.iter().max().copied()),
    );
    report("  another call meanwhile", meanwhile);
    report(
        "  a warm search",
        (0..51)
            .map(|at| search(&[at, at * 7, at * 60].map(|at| &*words[at]).join(" ")).0)
            .collect(),
    );
    let changed = |at: usize| {
        // As the tools save it: a new file takes the old one's place.
        world.write("fresh", format!("{}\n\nunique{at}\n", files[at * 4].1));
        std::fs::rename(world.path("fresh"), world.path(&files[at * 4].0)).unwrap();
        let (took, found) = search(&format!("unique{at}"));
        assert_has(found, &files[at * 4].0);
        took
    };
    report(
        "  a search after one file has changed",
        (0..21).map(changed).collect(),
    );
    let (peak, held) = (memory(pid, "VmHWM"), memory(pid, "RssAnon"));
    std::thread::sleep(Duration::from_secs(7));
    println!(
        "  the daemon's peak is {peak:.0} MiB; its heap {held:.0} MiB, and {:.0} MiB once the index is idle",
        memory(pid, "RssAnon")
    );
    first
}

/// The four languages in turn, in functions of ten lines. As in real code, a few words are common
/// and most are rare.
fn file(number: usize, words: &[String], random: &mut fastrand::Rng) -> (String, String) {
    let (ending, head, template) = [
        (
            "ts",
            "",
            "/** @ @ @ @ @. */\nexport function $(a: $, b: number): string {\n  const $ = $(a.$, b + 1);\n  if (a.$ && b > 3) {\n    return `${a.$}: @ @`;\n  }\n  for (const it of $.$(b)) $(it, [1, 2]);\n  return $.$({ $: b });\n}\n\n",
        ),
        (
            "py",
            "",
            "def $(a: $, b: int) -> str:\n    \"\"\"@ @ @ @ @.\"\"\"\n    $ = $(a.$, b + 1)\n    if a.$ and b > 3:\n        return f\"{a.$}: @ @\"\n    for it in $.$(b):\n        $(it, [1, 2])\n    return $.$($=b)\n\n\n",
        ),
        (
            "rs",
            "",
            "/// @ @ @ @ @.\npub fn $(a: &$, b: u32) -> String {\n    let $ = $(a.$, b + 1);\n    if a.$ && b > 3 {\n        return format!(\"{}: @ @\", a.$);\n    }\n    $.$(b).for_each(|it| $(it, [1, 2]));\n    $::$(b).into()\n}\n\n",
        ),
        (
            "go",
            "package a\n",
            "// @ @ @ @ @.\nfunc $(a *$, b int) string {\n\t$ := $(a.$, b+1)\n\tif a.$ && b > 3 {\n\t\treturn fmt.Sprintf(\"%v: @ @\", a.$)\n\t}\n\t$($.$(b), []int{1, 2})\n\treturn $.$(b)\n}\n\n",
        ),
    ][number % 4];
    let mut word = || words[(words.len() as f64).powf(random.f64()) as usize - 1].as_str();
    let mut text = head.to_owned();
    for piece in template
        .replace("${", "{")
        .repeat(LINES_A_FILE / 10)
        .chars()
    {
        match piece {
            '@' => text += word(),
            '$' => text.extend([word(), "_", word()]),
            other => text.push(other),
        }
    }
    (
        format!(
            "part{}/module{}/{}{number}.{ending}",
            number / 200,
            number / 10,
            word()
        ),
        text,
    )
}
