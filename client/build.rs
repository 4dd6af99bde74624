//! How the programs are linked.

fn main() {
    println!("cargo::rerun-if-changed=client/build.rs");
    let target = variable("TARGET");
    if target.ends_with("linux-gnu") && !variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        // `wstack` lives for a few milliseconds, and relocating the tables that the chat and the bridges bring would
        // take a quarter of those. The daemon stays position-independent.
        println!("cargo::rustc-link-arg-bin=wstack=-no-pie");
    }
    if target == "x86_64-unknown-linux-gnu"
        && variable("PROFILE") == "release"
        && has_the_usual_linker()
    {
        // Linux maps code 64 KiB or more at a time, so scattered functions bring most of a program into memory.
        for (program, folder) in [("wstack", "client"), ("wstackd", "daemon")] {
            let script = format!(
                "{}/{folder}/bin/{program}.ld",
                variable("CARGO_MANIFEST_DIR")
            );
            println!("cargo::rerun-if-changed={script}");
            println!("cargo::rustc-link-arg-bin={program}=-T{script}");
            // For `tests/bench/order.rs`, which writes the scripts.
            println!("cargo::rerun-if-env-changed=WSTACK_LINK_MAPS");
            if let Ok(maps) = std::env::var("WSTACK_LINK_MAPS") {
                println!("cargo::rustc-link-arg-bin={program}=-Wl,-Map={maps}/{program}.map");
            }
        }
        if variable("HOST") == target && loads_packed_relocations() {
            println!("cargo::rustc-link-arg-bin=wstackd=-Wl,-z,pack-relative-relocs");
        }
    }
    if target.contains("windows") {
        // The 8 MiB of stack that a main thread has elsewhere.
        let option = if target.ends_with("msvc") {
            "/STACK:"
        } else {
            "-Wl,--stack,"
        };
        println!("cargo::rustc-link-arg-bins={option}{}", 8 << 20);
    }
}

/// mold and gold do not read such a script.
fn has_the_usual_linker() -> bool {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    ["RUSTC_LINKER", "MOLD_PATH"]
        .iter()
        .all(|name| variable(name).is_empty())
        && !flags.contains("link")
}

/// Unpacked, the daemon's are 3 MB that every start reads.
fn loads_packed_relocations() -> bool {
    let asked = std::process::Command::new("getconf")
        .arg("GNU_LIBC_VERSION")
        .output();
    let version = asked
        .ok()
        .and_then(|it| String::from_utf8(it.stdout).ok())
        .unwrap_or_default();
    version
        .trim()
        .strip_prefix("glibc 2.")
        .and_then(|minor| minor.parse().ok())
        >= Some(36)
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}
