//! Where programs keep credentials.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use wstack_api::{Environment, follow_links};

/// The stores in a user's home directory.
const IN_HOME: &[&str] = &[
    // Keys and passwords
    ".ssh",
    ".gnupg",
    ".netrc",
    ".git-credentials",
    ".git-credential-cache",
    ".password-store",
    ".1password",
    ".pki",
    ".pgpass",
    ".my.cnf",
    ".Xauthority",
    // Shells' histories, into which people paste tokens
    ".bash_history",
    ".zsh_history",
    // Clouds and containers
    ".aws",
    ".azure",
    ".oci",
    ".kube",
    ".docker",
    ".colima",
    ".lima",
    ".orbstack",
    ".fly",
    ".vault-token",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    // Tokens that publish packages
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".pypirc",
    ".gem/credentials",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    // Browsers and mail
    ".mozilla",
    ".thunderbird",
    ".cache/mozilla",
    ".cache/chromium",
    ".cache/google-chrome",
    ".var/app",
    "snap/chromium",
    "snap/firefox",
    // Agents
    ".wrongstack",
    ".claude",
    ".claude.json",
    ".codex",
    ".copilot",
    ".cursor",
    ".gemini",
    ".pi",
    // macOS
    "Library/Keychains",
    "Library/Cookies",
    "Library/Safari",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Chromium",
    "Library/Application Support/BraveSoftware",
    "Library/Application Support/Microsoft Edge",
    "Library/Application Support/Firefox",
    "Library/Application Support/Arc",
    "Library/Application Support/Claude",
    "Library/Application Support/Cursor",
    "Library/Application Support/sops",
    "Library/Containers",
    "Library/Group Containers",
    "Library/Mail",
    "Library/Messages",
    ".zsh_sessions",
    ".bash_sessions",
];

/// The stores in `~/.config`.
const IN_CONFIG: &[&str] = &[
    "gh",
    "glab-cli",
    "hub",
    "git/credentials",
    "gcloud",
    "doctl",
    "rclone",
    "op",
    "sops",
    "containers/auth.json",
    "google-chrome",
    "chromium",
    "BraveSoftware",
    "microsoft-edge",
    "vivaldi",
    "opera",
    "mozilla",
    "github-copilot",
    "goose",
    "opencode",
    "Cursor",
];

/// The stores in `~/.local/share`.
const IN_DATA: &[&str] = &["keyrings", "kwalletd", "opencode", "fish/fish_history"];

/// The variables that move a store, or that name an agent's socket. Some hold a list of paths.
const VARIABLES: &[&str] = &[
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "NETRC",
    "PASSWORD_STORE_DIR",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
];

/// Returns the resolved path of each store that this user may have. It need not exist yet.
pub fn stores(env: &Environment) -> Vec<PathBuf> {
    let home = env.user_home();
    let mut stores = vec![PathBuf::from("/etc/shadow")];
    let mut add = |folder: Option<PathBuf>, names: &[&str]| {
        if let Some(folder) = folder {
            stores.extend(names.iter().map(|name| folder.join(name)));
        }
    };
    let named = |variable| env.get(variable).map(PathBuf::from);
    add(home.map(Path::to_owned), IN_HOME);
    add(home.map(|home| home.join(".config")), IN_CONFIG);
    add(named("XDG_CONFIG_HOME"), IN_CONFIG);
    add(home.map(|home| home.join(".local/share")), IN_DATA);
    add(named("XDG_DATA_HOME"), IN_DATA);
    add(named("CARGO_HOME"), &["credentials", "credentials.toml"]);
    for value in VARIABLES.iter().filter_map(|name| env.get(name)) {
        stores.extend(std::env::split_paths(value));
    }

    // People point such a variable at `/dev/null`, at `/tmp` or at their home, to do without it.
    let too_wide = [Some("/tmp".as_ref()), home].map(|folder| folder.map(follow_links));
    let is_a_store = |path: &PathBuf| {
        let mut folders = too_wide.iter().flatten();
        !path.starts_with("/dev") && !folders.any(|folder| folder.starts_with(path))
    };
    // Most stores share their folder, which is resolved once.
    let mut folders = HashMap::new();
    let resolve = |path: &PathBuf| match path.parent().zip(path.file_name()) {
        Some((folder, name)) if !path.is_symlink() => {
            let resolved = folders.entry(folder.to_owned());
            resolved.or_insert_with(|| follow_links(folder)).join(name)
        }
        _ => follow_links(path),
    };
    let absolute = stores.iter().filter(|path| path.is_absolute());
    absolute.map(resolve).filter(is_a_store).collect()
}
