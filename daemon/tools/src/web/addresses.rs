//! Which addresses belong to the internet, as pure functions.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;
use url::Url;
use wstack_api::protocol::text::headline;
use wstack_api::{Error, Result};

const MAX_ADDRESS_BYTES: usize = 8 << 10;

/// Link-local ranges and the clouds' metadata services, which hand out credentials; and what is no
/// host at all.
const FORBIDDEN: &[&str] = &[
    "169.254.0.0/16",
    "100.100.100.200/32",
    "168.63.129.16/32",
    "192.0.0.0/24",
    "224.0.0.0/3",
    "fe80::/10",
    "fd00:ec2::/32",
    "fd20:ce::/32",
    "ff00::/8",
];
const PRIVATE: &[&str] = &[
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "172.16.0.0/12",
    "192.0.2.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "2001::/23",
    "2001:db8::/32",
    "3fff::/20",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Public,
    /// The user can approve it.
    Private,
    Forbidden,
}

pub fn scope(address: IpAddr) -> Scope {
    let address = match address {
        IpAddr::V6(v6) => carried_in(v6).map_or(address, IpAddr::V4),
        IpAddr::V4(_) => address,
    };
    let is_in = |ranges: &[&str]| {
        ranges
            .iter()
            .flat_map(|it| it.parse::<IpNet>())
            .any(|it| it.contains(&address))
    };
    match address {
        _ if is_in(FORBIDDEN) => Scope::Forbidden,
        _ if is_in(PRIVATE) || address.is_ipv6() && !is_in(&["2000::/3"]) => Scope::Private,
        _ => Scope::Public,
    }
}

/// Says why these sockets are private, if they are, and fails if one is forbidden. One private
/// address among public ones is enough, since any of them may be the one that answers.
pub fn why_private(url: &Url, sockets: &[SocketAddr]) -> Result<Option<String>> {
    match sockets
        .iter()
        .map(|socket| (scope(socket.ip()), socket.ip()))
        .max()
    {
        Some((Scope::Forbidden, address)) => Err(Error::denied(format!(
            "`{}` is at {address}, a link-local, reserved or cloud metadata address",
            origin(url)
        ))
        .hint("no rule opens those")),
        Some((Scope::Private, address)) => Ok(Some(format!("{address} is a private address"))),
        _ => Ok(None),
    }
}

/// The IPv4 address that a mapped, compatible, NAT64 or 6to4 address leads to.
fn carried_in(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let bits = address.to_bits();
    match address.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, ..]
        | [0, 0, 0, 0, 0xffff, 0, ..]
        | [0x64, 0xff9b, 0, 0, 0, 0, ..] => Some(Ipv4Addr::from_bits(bits as u32)),
        [0x2002, ..] => Some(Ipv4Addr::from_bits((bits >> 80) as u32)),
        _ => None,
    }
}

/// An HTTP address without a login, written the one way that rules are matched against.
pub fn parse(text: &str) -> Result<Url> {
    if text.len() > MAX_ADDRESS_BYTES {
        return Err(Error::invalid(format!(
            "the address is longer than {MAX_ADDRESS_BYTES} bytes"
        )));
    }
    let example = "give one such as `https://example.com/docs`";
    let mut url = Url::parse(text).map_err(|cause| {
        Error::invalid(format!(
            "`{}` is not an address: {cause}",
            headline(text, 200)
        ))
        .hint(example)
    })?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(
            Error::invalid(format!("`{}:` addresses are refused", url.scheme())).hint(example),
        );
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            Error::invalid("the address holds a user name or a password").hint("leave it out"),
        );
    }
    if let Some(name) = url
        .domain()
        .and_then(|name| name.strip_suffix('.'))
        .map(String::from)
    {
        _ = url.set_host(Some(name.trim_end_matches('.')));
    }
    Ok(url)
}

/// Where a `Location` header leads.
pub fn redirected(from: &Url, location: &str) -> Result<Url> {
    let to = parse(from.join(location).as_ref().map_or(location, Url::as_str))?;
    if from.scheme() == "https" && to.scheme() != "https" {
        return Err(Error::denied(format!(
            "`{from}` redirects to `{to}`, which is not encrypted"
        ))
        .hint("fetch that address itself if it is wanted"));
    }
    Ok(to)
}

pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope_of(host: &str) -> Scope {
        match parse(&format!("http://{host}/")).unwrap().host().unwrap() {
            url::Host::Ipv4(address) => scope(address.into()),
            url::Host::Ipv6(address) => scope(address.into()),
            url::Host::Domain(name) => panic!("{name} was taken for a name"),
        }
    }

    #[test]
    fn an_address_has_its_scope_however_it_is_written() {
        assert!(
            FORBIDDEN
                .iter()
                .chain(PRIVATE)
                .all(|range| range.parse::<IpNet>().is_ok())
        );
        let cases = [
            (
                Scope::Public,
                "1.1.1.1 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 [2606:4700::1]",
            ),
            (
                Scope::Public,
                "[::ffff:8.8.8.8] [64:ff9b::808:808] [2002:808:808::]",
            ),
            (
                Scope::Private,
                "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. 0 10.255.0.1 172.31.0.1",
            ),
            (
                Scope::Private,
                "192.168.0.1 100.64.0.1 [::1] [::] [::ffff:7f00:1] [::127.0.0.1] [64:ff9b::a00:1]",
            ),
            (
                Scope::Private,
                "[2002:c0a8:1::] [fc00::1] [fec0::1] [2001:0:1::1] [64:ff9b:1::1]",
            ),
            (
                Scope::Forbidden,
                "169.254.169.254 [::ffff:a9fe:a9fe] 0xa9fea9fe 100.100.100.200 224.0.0.1 240.0.0.1",
            ),
            (
                Scope::Forbidden,
                "255.255.255.255 [fe80::1] [fd00:ec2::254] [ff02::1]",
            ),
        ];
        for (expected, hosts) in cases {
            hosts
                .split(' ')
                .for_each(|host| assert_eq!(scope_of(host), expected, "{host}"));
        }
    }

    #[test]
    fn a_name_is_as_closed_as_the_worst_of_its_addresses() {
        let url = parse("https://a.example").unwrap();
        let why = |all: &[&str]| {
            why_private(
                &url,
                &Vec::from_iter(all.iter().map(|it| it.parse().unwrap())),
            )
        };
        assert_eq!(why(&["1.1.1.1:443", "[2606:4700::1]:443"]).unwrap(), None);
        assert_eq!(
            why(&["1.1.1.1:443", "10.0.0.7:443"]).unwrap().unwrap(),
            "10.0.0.7 is a private address"
        );
        assert!(why(&["10.0.0.7:443", "169.254.169.254:443"]).is_err());
    }

    #[test]
    fn only_plain_http_addresses_are_taken() {
        for refused in [
            "file:///etc/passwd",
            "ftp://a.example",
            "http://a:b@a.example",
            "a.example",
            "data:,x",
        ] {
            assert!(parse(refused).is_err(), "{refused}");
        }
        assert_eq!(
            parse("HTTP://A.Example.:80/x/../y").unwrap().as_str(),
            "http://a.example/y"
        );
    }

    #[test]
    fn a_redirect_may_not_drop_encryption_or_leave_http() {
        let from = parse("https://a.example/docs/one").unwrap();
        assert_eq!(
            redirected(&from, "two").unwrap().as_str(),
            "https://a.example/docs/two"
        );
        for refused in [
            "http://a.example/",
            "file:///etc/passwd",
            "https://a:b@b.example/",
        ] {
            assert!(redirected(&from, refused).is_err(), "{refused}");
        }
    }

    #[test]
    fn an_address_has_one_spelling() {
        crate::mutation::each_mutant(
            &[
                "https://É.example.:443/a/../b?c#d",
                "http://0x7f.1./",
                "http://[::ffff:1.2.3.4]:8",
            ],
            |text| {
                if let Ok(url) = parse(text) {
                    assert_eq!(parse(url.as_str()).ok(), Some(url));
                }
            },
        );
    }
}
