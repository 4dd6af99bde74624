//! The ports of a session's sandbox, which has a loopback of its own.

use std::path::PathBuf;

table! {
    methods {
        "port/list": ListPorts => Vec<u16>,
        "port/connect": ConnectToPort => PortConnection,
    }
    subscriptions {}
}

wire_structs! {
    /// Lists the TCP ports that programs listen on in a session's sandbox.
    pub struct ListPorts {
        pub session_id: String,
    }

    /// Makes one connection to a port in a session's sandbox.
    pub struct ConnectToPort {
        pub session_id: String,
        pub port: u16,
    }

    pub struct PortConnection {
        /// A Unix socket that leads to the port. It takes one connection, within ten seconds.
        pub socket: PathBuf,
    }
}
