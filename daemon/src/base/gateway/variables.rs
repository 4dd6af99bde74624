//! The variables that lead a sandbox's programs to its proxy.

use wstack_api::Environment;
use wstack_proxy::Proxy;

/// The usual variables, which programs read in either case.
const USUAL: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
/// Yarn reads only its own. The others outrank a proxy in a package manager's config file, which
/// the sandbox could not reach.
const OF_PACKAGE_MANAGERS: [&str; 6] = [
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
];
const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// A variable that stands in for the session's of that name.
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// Returns the variables for `proxy`. They replace those that name the user's own proxy, and with
/// them its password.
pub fn leading_to(proxy: &Proxy, env: &Environment) -> Vec<Variable> {
    let mut variables = Vec::new();
    let mut set = |name: &str, value: &str| {
        variables.push(Variable {
            name: name.into(),
            value: value.into(),
        });
    };
    let url = proxy.url();
    for name in USUAL {
        set(name, &url);
        set(&name.to_uppercase(), &url);
    }
    for name in OF_PACKAGE_MANAGERS {
        set(name, &url);
    }
    for name in ["no_proxy", "NO_PROXY", "npm_config_noproxy"] {
        set(name, LOOPBACK);
    }
    set("NODE_USE_ENV_PROXY", "1");
    set(JAVA_OPTIONS, &java_options(proxy, env));
    variables
}

/// Returns the user's options for the JVM, followed by those for the proxy, since the last counts.
fn java_options(proxy: &Proxy, env: &Environment) -> String {
    let own = env.for_commands().find(|(name, _)| *name == JAVA_OPTIONS);
    let mut options = Vec::from_iter(own.map(|(_, value)| value.clone()));
    let address = proxy.address();
    for scheme in ["http", "https"] {
        options.push(format!("-D{scheme}.proxyHost={}", address.ip()));
        options.push(format!("-D{scheme}.proxyPort={}", address.port()));
        if let Some(login) = proxy.login() {
            options.push(format!("-D{scheme}.proxyUser={}", login.user));
            options.push(format!("-D{scheme}.proxyPassword={}", login.password));
        }
    }
    // Maven ignores the options above without this one.
    options.push("-Daether.connector.http.useSystemProperties=true".into());
    options.join(" ")
}
