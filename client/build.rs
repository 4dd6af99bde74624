//! Gives the programs' main thread the same stack on Windows as it has elsewhere.

const STACK_BYTES: usize = 8 << 20;

fn main() {
    println!("cargo::rerun-if-changed=client/build.rs");
    let target = std::env::var("TARGET").expect("cargo names the target");
    if target.ends_with("windows-msvc") {
        println!("cargo::rustc-link-arg-bins=/STACK:{STACK_BYTES}");
    } else if target.contains("windows") {
        println!("cargo::rustc-link-arg-bins=-Wl,--stack,{STACK_BYTES}");
    }
}
