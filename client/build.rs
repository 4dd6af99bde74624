//! Links `wstack` at a fixed address on Linux. It lives for a few milliseconds, and relocating the tables that the
//! chat and the bridges bring would take a quarter of those. The daemon stays position-independent.
//!
//! On Windows, gives each main thread the 8 MiB of stack that it has elsewhere.

fn main() {
    println!("cargo::rerun-if-changed=client/build.rs");
    let setting = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if setting("OS") == "linux" && setting("ENV") == "gnu" && !setting("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bin=wstack=-no-pie");
    }
    if setting("OS") == "windows" {
        let option = if setting("ENV") == "msvc" { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={option}{}", 8 << 20);
    }
}
