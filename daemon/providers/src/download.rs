//! A large public file, from any byte on.

use std::time::Duration;

use reqwest::{Response, StatusCode, Url, header};
use wstack_api::{Environment, Error, Result};

use crate::Connections;
use crate::http::root_cause;

const MAX_REDIRECTS: usize = 5;
const SILENCE: Duration = Duration::from_secs(60);

pub struct Download {
    response: Response,
    /// Where its bytes belong. A server that cannot resume starts at 0.
    pub offset: u64,
}

impl Download {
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
            let response = patiently(request.send()).await?;
            let location = response
                .headers()
                .get(header::LOCATION)
                .and_then(|it| url.join(it.to_str().ok()?).ok());
            match (response.status(), location) {
                (StatusCode::OK, _) => {
                    return Ok(Self {
                        response,
                        offset: 0,
                    });
                }
                (StatusCode::PARTIAL_CONTENT, _) => {
                    return Ok(Self {
                        response,
                        offset: from,
                    });
                }
                (status, Some(next)) if status.is_redirection() => url = next,
                (status, _) => return Err(Error::failed(format!("the server answered {status}"))),
            }
        }
        Err(Error::failed("the server keeps redirecting"))
    }

    /// Appends more of the file. False at the end of the response.
    pub async fn read(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        Ok(patiently(self.response.chunk())
            .await?
            .map(|bytes| buffer.extend_from_slice(&bytes))
            .is_some())
    }
}

async fn patiently<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(SILENCE, step).await;
    outcome
        .map_err(|_| Error::failed("the server was silent for a minute"))?
        .map_err(|cause| Error::failed(root_cause(&cause)))
}
