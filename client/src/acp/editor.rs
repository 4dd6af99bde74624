//! The editor, as one session sees it.

use std::sync::Arc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ClientCapabilities, ContentChunk, Notice, NoticeSeverity, ReadTextFileRequest, SessionId,
    SessionNotification, SessionUpdate, WriteTextFileRequest,
};
use wstack_protocol::{BufferRequest, Level, MAX_BUFFER_BYTES};

/// Cheap to clone.
#[derive(Clone)]
pub struct Editor {
    pub connection: ConnectionTo<Client>,
    /// As the editor wrote it, which may be a name.
    pub session: SessionId,
    capabilities: Arc<ClientCapabilities>,
}

impl Editor {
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

    /// This fails only once the editor has gone, which ends the bridge anyway.
    pub fn show(&self, update: SessionUpdate) {
        _ = self
            .connection
            .send_notification(SessionNotification::new(self.session.clone(), update));
    }

    /// Makes a chunk with `kind`, unless the text is empty.
    pub fn stream(&self, kind: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            self.show(kind(ContentChunk::new(text.to_owned().into())));
        }
    }

    /// Words of wstack's own, set off from the model's.
    pub fn remark(&self, text: &str) {
        let quoted: String = text.lines().map(|line| format!("> {line}  \n")).collect();
        self.stream(SessionUpdate::AgentMessageChunk, &format!("\n\n{quoted}\n"));
    }

    pub fn notice(&self, level: Level, message: &str) {
        if self
            .capabilities
            .session
            .as_ref()
            .is_none_or(|it| it.notices.is_none())
        {
            return self.remark(message);
        }
        let severity = if level == Level::Info {
            NoticeSeverity::Info
        } else {
            NoticeSeverity::Warning
        };
        self.show(SessionUpdate::Notice(Notice::new(severity, message)));
    }

    /// What the buffer holds afterwards, if the editor can say.
    pub async fn buffer(
        &self,
        BufferRequest { path, new_text, .. }: BufferRequest,
    ) -> Option<String> {
        let (session, can) = (self.session.clone(), &self.capabilities.fs);
        match new_text {
            None if can.read_text_file => {
                let read = self
                    .connection
                    .send_request(ReadTextFileRequest::new(session, path));
                Some(read.block_task().await.ok()?.content)
                    .filter(|text| text.len() <= MAX_BUFFER_BYTES)
            }
            Some(text) if can.write_text_file => {
                let write = self
                    .connection
                    .send_request(WriteTextFileRequest::new(session, path, &text));
                write.block_task().await.ok().map(|_| text)
            }
            _ => None,
        }
    }
}
