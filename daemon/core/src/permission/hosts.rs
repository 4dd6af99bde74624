//! The patterns of `host(…)` rules.

use url::{Host, Url};

/// A host, the hosts under a name, or all hosts, on one port or on any.
#[derive(Debug)]
pub(super) struct HostPattern {
    names: Names,
    port: Option<u16>,
}

#[derive(Debug)]
enum Names {
    All,
    /// The names that end in this, which starts with a dot.
    Under(String),
    One(Host),
}

impl HostPattern {
    /// Parses `example.com`, `*.example.com` or `*`, each with an optional `:PORT`.
    pub fn parse(pattern: &str) -> Option<Self> {
        let (name, port) = match pattern.rsplit_once(':') {
            Some((name, "*")) => (name, None),
            Some((name, port)) if !pattern.ends_with(']') => (name, Some(port.parse().ok()?)),
            _ => (pattern, None),
        };
        let host = |name: &str| {
            let name = name.trim_end_matches('.');
            Host::parse(name).ok().filter(|_| !name.contains('*'))
        };
        let names = match name.strip_prefix("*.") {
            _ if name == "*" => Names::All,
            Some(parent) => Names::Under(format!(".{}", host(parent)?)),
            None => Names::One(host(name)?),
        };
        Some(Self { names, port })
    }

    /// Whether it covers the host and the port of an address.
    pub fn matches(&self, url: &Url) -> bool {
        let is_named = match &self.names {
            Names::All => true,
            Names::Under(ending) => url.domain().is_some_and(|name| name.ends_with(ending)),
            Names::One(host) => url.host().is_some_and(|found| found == *host),
        };
        is_named && (self.port.is_none() || self.port == url.port_or_known_default())
    }

    /// Whether it is exact enough to open a private address. Whoever wrote a number or `localhost`
    /// knew where that leads. Any other name may be made to lead anywhere, and needs its port.
    pub fn is_exact(&self) -> bool {
        match &self.names {
            Names::One(Host::Domain(name)) => {
                self.port.is_some() || name == "localhost" || name.ends_with(".localhost")
            }
            Names::One(_) => true,
            _ => false,
        }
    }

    /// Returns the one host and port that it names, if it names only one.
    pub fn server(&self) -> Option<Url> {
        let Names::One(host) = &self.names else {
            return None;
        };
        Url::parse(&format!("http://{host}:{}/", self.port?)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_hosts_that_it_names() {
        for (pattern, address, is_covered) in [
            ("A.example.", "https://a.example:8443/", true),
            ("a.example", "https://b.a.example/", false),
            ("*.a.example", "https://c.b.a.example/", true),
            ("*.a.example", "https://a.example/", false),
            ("*.a.example", "https://ba.example/", false),
            ("a.example:443", "https://a.example/", true),
            ("a.example:443", "http://a.example/", false),
            ("é.example", "https://xn--9ca.example/", true),
            ("[::1]", "http://[0::1]:80/", true),
            ("[::1]:81", "http://[::1]/", false),
            ("*:443", "https://10.0.0.7/", true),
        ] {
            let parsed = HostPattern::parse(pattern).unwrap();
            let url = Url::parse(address).unwrap();
            assert_eq!(parsed.matches(&url), is_covered, "{pattern} {address}");
        }
    }

    #[test]
    fn a_name_opens_a_private_address_only_with_its_port() {
        let is_exact = |pattern| HostPattern::parse(pattern).unwrap().is_exact();
        assert!(is_exact("a.example:443") && is_exact("10.0.0.7") && is_exact("localhost"));
        assert!(!is_exact("a.example") && !is_exact("*.a.example:443") && !is_exact("*"));
    }
}
