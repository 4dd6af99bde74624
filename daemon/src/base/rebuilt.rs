//! Tells the files and folders that tools make again from those that people keep.

use std::path::Path;

/// Folders that only ever hold installed packages or a tool's cache.
const CACHES: &[&str] = &[
    "node_modules",
    "bower_components",
    "__pycache__",
    ".angular",
    ".dart_tool",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".zig-cache",
];
/// Folders that hold build output if git ignores them. People keep their own files under these
/// names too.
const OUTPUTS: &[&str] = &[
    "DerivedData",
    "Pods",
    "_build",
    "bin",
    "build",
    "coverage",
    "deps",
    "dist",
    "htmlcov",
    "obj",
    "out",
    "target",
    "vendor",
    "zig-out",
    ".build",
    ".cache",
    ".gradle",
    ".output",
    ".terraform",
];
/// The endings of files that only a tool writes, and only for its own use.
const CACHE_FILES: &[&str] = &[
    ".class",
    ".coverage",
    ".DS_Store",
    ".eslintcache",
    ".o",
    ".pyc",
    ".tsbuildinfo",
];
/// The endings of files that a build or a run usually leaves, and that someone may still want.
const OUTPUT_FILES: &[&str] = &[".a", ".dylib", ".log", ".so"];

/// Whether a tool is sure to make this file or folder again.
pub fn is_cache(path: &Path) -> bool {
    let name = name_of(path);
    // `python -m venv .` puts its mark among a person's own files, so the name must fit too.
    let is_virtualenv = name.contains("env") && path.join("pyvenv.cfg").exists();
    let is_cache_file = CACHE_FILES.iter().any(|ending| name.ends_with(ending)) && path.is_file();
    has_cache_name(path) || is_virtualenv || is_cache_file || path.join("CACHEDIR.TAG").exists()
}

/// Whether an ignored file or folder is likely to be what a build or a run has left.
pub fn is_output(path: &Path) -> bool {
    let name = name_of(path);
    let is_output_file = OUTPUT_FILES.iter().any(|ending| name.ends_with(ending));
    has_output_name(path) || is_output_file || path.join("pyvenv.cfg").exists()
}

/// Whether an ignored folder is worth having in another checkout: it holds installed packages, or a
/// cache that its tool checks against the sources. Output that would be run as it is, such as
/// `dist`, is not.
pub fn is_reusable(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    match name_of(folder) {
        "bower_components" | "node_modules" | "target" | ".mypy_cache" | ".turbo" => true,
        "vendor" => has("autoload.php") || has("bundle"),
        "bundle" => has("../../Gemfile"),
        "deps" => has("../mix.exs"),
        "Pods" => has("Manifest.lock"),
        name => name.ends_with(".egg-info"),
    }
}

/// Whether a folder's name alone shows that it is a cache.
pub fn has_cache_name(folder: impl AsRef<Path>) -> bool {
    CACHES.contains(&name_of(folder.as_ref()))
}

/// Whether builds often write to a folder of this name.
pub fn has_output_name(folder: impl AsRef<Path>) -> bool {
    let name = name_of(folder.as_ref());
    OUTPUTS.contains(&name) || name.starts_with("cmake-build-") || name.ends_with(".egg-info")
}

fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
