//! Nothing on Windows passes a socket, or listens for readiness.

use super::{Home, Listener, Lock, Result};

pub enum Inherited {}

impl Inherited {
    pub fn take(_: &Home) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn take_over(self, _: &Home, _: &Lock) -> Result<Option<Self>> {
        match self {}
    }

    pub fn listen(self) -> std::io::Result<Listener> {
        match self {}
    }
}

pub fn add_second_name(_: &Home) {}

pub fn say_ready() {}

pub fn say_stopping(_: &Home) {}
