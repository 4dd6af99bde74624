//! The editor, as one session sees it.

use std::sync::Arc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentChunk, Notice, NoticeSeverity, ReadTextFileRequest, SessionId,
    SessionNotification, SessionUpdate, WriteTextFileRequest,
};
use wstack_protocol::{BufferRequest, Level, MAX_BUFFER_BYTES};

/// Sends updates and requests about one session to the editor. It is cheap to clone.
#[derive(Clone)]
pub struct Editor {
    pub connection: ConnectionTo<Client>,
    /// The session's id as the editor wrote it, which may be a name.
    pub session: SessionId,
    capabilities: Arc<ClientCapabilities>,
}

impl Editor {
    /// Returns the editor at the other end of the connection.
    pub fn new(
        connection: ConnectionTo<Client>,
        session: SessionId,
        capabilities: Arc<ClientCapabilities>,
    ) -> Self {
        Self {
            connection,
            session,
            capabilities,
        }
    }

    /// Sends an update. That fails only once the editor has gone, which ends the bridge anyway.
    pub fn show(&self, update: SessionUpdate) {
        let notification = SessionNotification::new(self.session.clone(), update);
        _ = self.connection.send_notification(notification);
    }

    /// Sends the text as a chunk of this kind, unless it is empty.
    pub fn stream(&self, kind: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            self.show(kind(ContentChunk::new(text.to_owned().into())));
        }
    }

    /// Shows words of wstack's own, set off from the model's.
    pub fn remark(&self, text: &str) {
        let quoted: String = text.lines().map(|line| format!("> {line}  \n")).collect();
        self.stream(SessionUpdate::AgentMessageChunk, &format!("\n\n{quoted}\n"));
    }

    /// Shows a notice, or a remark in an editor that has no notices.
    pub fn notice(&self, level: Level, message: &str) {
        let session = self.capabilities.session.as_ref();
        if session.is_none_or(|session| session.notices.is_none()) {
            self.remark(message);
            return;
        }
        let severity = match level {
            Level::Info => NoticeSeverity::Info,
            _ => NoticeSeverity::Warning,
        };
        self.show(SessionUpdate::Notice(Notice::new(severity, message)));
    }

    /// Reads or writes a buffer, and returns what it holds afterwards, if the editor can say.
    pub async fn buffer(&self, request: BufferRequest) -> Option<String> {
        let session = self.session.clone();
        let can = &self.capabilities.fs;
        match request.new_text {
            None if can.read_text_file => {
                let read = ReadTextFileRequest::new(session, request.path);
                let answer = self.connection.send_request(read).block_task().await.ok()?;
                Some(answer.content).filter(|text| text.len() <= MAX_BUFFER_BYTES)
            }
            Some(text) if can.write_text_file => {
                let write = WriteTextFileRequest::new(session, request.path, &text);
                self.connection
                    .send_request(write)
                    .block_task()
                    .await
                    .ok()?;
                Some(text)
            }
            _ => None,
        }
    }
}
