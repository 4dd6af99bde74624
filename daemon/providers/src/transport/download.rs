//! Downloads a large public file, from any byte on.

use std::time::Duration;

use reqwest::{Response, StatusCode, Url, header};
use wstack_api::{Environment, Error, Result};

use crate::transport::connections::Connections;
use crate::transport::response::root_cause;

const MAX_REDIRECTS: usize = 5;
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// A download that is under way.
pub struct Download {
    response: Response,
    /// The place in the file of the first byte. It is 0 if the server cannot resume.
    pub offset: u64,
}

impl Download {
    /// Asks for the file at `address` from the byte `from` on, and follows redirects.
    pub async fn start(
        address: &str,
        from: u64,
        env: &Environment,
        connections: &Connections,
    ) -> Result<Self> {
        let mut url = Url::parse(address)
            .map_err(|_| Error::config(format!("`{address}` is not an address")))?;
        for _ in 0..=MAX_REDIRECTS {
            let request = connections
                .client(&url, env)?
                .get(url.clone())
                .header(header::RANGE, format!("bytes={from}-"));
            let response = in_time(request.send()).await?;
            if let Some(next) = redirect_target(&response, &url) {
                url = next;
                continue;
            }
            let offset = match response.status() {
                StatusCode::OK => 0,
                StatusCode::PARTIAL_CONTENT => from,
                status => return Err(Error::failed(format!("the server answered {status}"))),
            };
            return Ok(Self { response, offset });
        }
        Err(Error::failed("the server keeps redirecting"))
    }

    /// Appends more of the file to `buffer`. Returns false at the end of the response.
    pub async fn read(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let Some(bytes) = in_time(self.response.chunk()).await? else {
            return Ok(false);
        };
        buffer.extend_from_slice(&bytes);
        Ok(true)
    }
}

fn redirect_target(response: &Response, url: &Url) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    url.join(location).ok()
}

async fn in_time<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    match tokio::time::timeout(IDLE_TIMEOUT, step).await {
        Ok(outcome) => outcome.map_err(|cause| Error::failed(root_cause(&cause))),
        Err(_) => Err(Error::failed("the server was silent for a minute")),
    }
}
