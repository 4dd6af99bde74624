//! Lists the plugins of a crate, so that a plugin's `mod` line is all that registers it.
//!
//! This follows the `mod` lines from `src/lib.rs`, in the order in which they are written, and
//! lists the type of each `impl Plugin for` that starts a line. A macro could declare and list a
//! module in one line too, but rustfmt does not format modules that a macro declares.
//!
//! The built-in tools are plugins as well, and their crate is built with the same script.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut list = String::from("vec![\n");
    for plugin in plugins_in(Path::new("src/lib.rs"), Path::new("src"))? {
        list += &format!("    PluginDefinition::of::<{plugin}>(),\n");
    }
    list += "]\n";
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(output.join("plugins.rs"), list)
}

/// Returns the paths of a module's plugin types, and then those of its submodules, whose files are
/// in `folder`.
fn plugins_in(file: &Path, folder: &Path) -> io::Result<Vec<String>> {
    let source = fs::read_to_string(file)?;
    let mut plugins: Vec<_> = source.lines().filter_map(plugin_type).collect();
    for name in source.lines().filter_map(module_name) {
        let file = folder.join(format!("{name}.rs"));
        // A module with a `#[path]` has its file elsewhere, and only serves tests.
        if !file.exists() {
            continue;
        }
        for plugin in plugins_in(&file, &folder.join(name))? {
            plugins.push(format!("{name}::{plugin}"));
        }
    }
    Ok(plugins)
}

fn plugin_type(line: &str) -> Option<String> {
    let name = line.strip_prefix("impl Plugin for ")?.strip_suffix(" {")?;
    Some(name.into())
}

fn module_name(line: &str) -> Option<&str> {
    let declaration = line.strip_prefix("pub ").unwrap_or(line);
    let (name, _) = declaration.strip_prefix("mod ")?.split_once(';')?;
    Some(name)
}
