//! Systems without a sandbox, where no enclosure can be opened.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::ExitCode;

use tokio::net::TcpSocket;
use tokio::process::Command;
use wstack_api::{Error, Result};

use crate::{Child, Layout, Remedy, Site, Streams};

pub enum System {}

pub fn run_as_helper(_: &[String]) -> Option<ExitCode> {
    None
}

impl System {
    pub fn open(_: &Site) -> Result<Self> {
        let error = Error::config(format!(
            "the sandbox cannot be enforced here: wstack has none for {} on {}",
            std::env::consts::OS,
            std::env::consts::ARCH
        ));
        let hint = if cfg!(windows) {
            "run `wsl --install`, and use the Linux build of wstack inside WSL 2"
        } else {
            "it needs 64-bit Linux, or macOS"
        };
        Err(error.hint(hint))
    }

    pub fn shortfall(&self) -> Option<&Error> {
        match *self {}
    }

    pub fn remedy(&self, _: &Site) -> Option<Remedy> {
        match *self {}
    }

    pub fn is_alive(&self) -> bool {
        match *self {}
    }

    pub fn is_separate(&self) -> bool {
        match *self {}
    }

    pub fn spawn(&self, _: Command, _: Option<u32>, _: Streams, _: &Layout) -> io::Result<Child> {
        match *self {}
    }

    pub fn listen(&self, _: SocketAddr) -> io::Result<TcpListener> {
        match *self {}
    }

    pub fn socket_for(&self, _: SocketAddr) -> io::Result<TcpSocket> {
        match *self {}
    }

    pub fn begin_tending(&self) -> bool {
        match *self {}
    }

    pub fn tend(&self) -> bool {
        match *self {}
    }

    pub fn expect_change(&self, _: &Path) {
        match *self {}
    }

    pub fn take_news(&self) -> Vec<String> {
        match *self {}
    }

    pub fn close(&self) {
        match *self {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_systems_refuse() {
        let site = Site {
            program: "wstackd".into(),
            folder: "sandbox".into(),
            guarded_socket: "socket".into(),
        };
        let Err(error) = System::open(&site);
        assert!(error.message.contains("cannot be enforced here"), "{error}");
    }
}
