//! What the host and the keeper say to each other, over a socket that also carries descriptors.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::plan::Plan;

const MAX_DESCRIPTORS: usize = 4;
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// What the host asks. The keeper answers each request with one [`Reply`].
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The user namespace has its ids, so the keeper can build the rest. It comes with an event
    /// counter, which the keeper holds above zero while any program runs. The host can then tell
    /// that without waking the keeper.
    Build,
    /// Starts a program, and answers with its id outside the sandbox. It comes with a pipe for the
    /// exit status, the output, the error output, and the input if there is any.
    Run { plan: Plan, program: Program },
    /// Brings the mounts into line with a plan.
    Arrange(Plan),
    /// Answers with a socket that listens on the sandbox's loopback.
    Listen(SocketAddr),
    /// Answers with a socket of the sandbox's network, for this kind of address.
    Socket(SocketAddr),
}

/// A number whose meaning depends on the request, or what went wrong.
pub type Reply = Result<u32, String>;

/// All that is needed to start a program.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub directory: PathBuf,
    pub umask: Option<u32>,
}

/// Sends a message as its length and its JSON, with the descriptors attached.
pub fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let bytes = [&json.len().to_ne_bytes()[..], &json].concat();
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(descriptors));
    let parts = [IoSlice::new(&bytes)];
    let sent = rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(socket, &parts, &mut attached, SendFlags::NOSIGNAL)
    })?;
    socket.write_all(&bytes[sent..])
}

/// Waits for a message, and returns it with its descriptors.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = 0_usize.to_ne_bytes();
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        let parts = &mut [IoSliceMut::new(&mut length)];
        rustix::net::recvmsg(socket, parts, &mut attached, RecvFlags::CMSG_CLOEXEC)
    })?;
    let mut descriptors = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(some) = message {
            descriptors.extend(some);
        }
    }
    socket.read_exact(&mut length[received.bytes..])?;
    let mut json = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut json)?;
    Ok((serde_json::from_slice(&json)?, descriptors))
}
