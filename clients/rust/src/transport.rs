use std::{
    error::Error,
    future::poll_fn,
    iter::successors,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use tokio_stream::StreamExt;
use tonic::{
    Code, Status, TimeoutExpired,
    body::Body,
    codegen::{BoxFuture, Service},
    transport::Channel,
};
use uuid::Uuid;

use crate::retry::Outage;

/// The methods that take one request, each with the number of its `request_id` field.
const REPEATABLE: &[(&str, Option<u32>)] = include!(concat!(env!("OUT_DIR"), "/repeatable.rs"));

/// The channel under every stub. It adds the headers, and retries a call with one request until
/// its first response, after which a repeat would deliver some twice.
#[derive(Clone, Debug)]
pub struct Transport {
    pub(crate) channel: Channel,
    pub(crate) headers: HeaderMap,
    pub(crate) retry_for: Duration,
}

impl Service<Request<Body>> for Transport {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<Response<Body>, Status>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        for (name, value) in &self.headers {
            request.headers_mut().entry(name).or_insert(value.clone());
        }
        let (mut channel, mut outage) = (self.channel.clone(), Outage::new(self.retry_for));
        Box::pin(async move {
            let path = request.uri().path();
            let Some(&(_, id_field)) = REPEATABLE.iter().find(|method| method.0 == path) else {
                return send(&mut channel, request).await;
            };
            let (head, body) = request.into_parts();
            let mut frame = body.collect().await?.to_bytes();
            if let Some(number) = id_field {
                frame = with_request_id(&frame, number);
            }
            loop {
                let request =
                    Request::from_parts(head.clone(), Body::new(Full::new(frame.clone())));
                match answer(&mut channel, request).await {
                    Ok(response) => return Ok(response),
                    Err(failure) => outage.pause_or_fail(failure).await?,
                }
            }
        })
    }
}

/// Makes a write safe to send again. Of two values of a field the last counts, so the caller's
/// own id stays. A frame is a flag, a length and the message, which the stubs never compress.
fn with_request_id(frame: &[u8], number: u32) -> Bytes {
    let mut identified = frame[..5].to_vec();
    prost::encoding::string::encode(number, &Uuid::new_v4().to_string(), &mut identified);
    identified.extend_from_slice(&frame[5..]);
    let length = identified.len() as u32 - 5;
    identified[1..5].copy_from_slice(&length.to_be_bytes());
    identified.into()
}

/// Waits until the call has either failed or begun to answer.
async fn answer(channel: &mut Channel, request: Request<Body>) -> Result<Response<Body>, Status> {
    let (head, mut body) = send(channel, request).await?.into_parts();
    let first = body.frame().await.transpose()?;
    let trailers = first.as_ref().and_then(|frame| frame.trailers_ref());
    match Status::from_header_map(trailers.unwrap_or(&head.headers)) {
        Some(status) if status.code() != Code::Ok => Err(status),
        // A proxy's way of saying that no server is behind it.
        None if matches!(head.status.as_u16(), 429 | 502..=504) => {
            Err(Status::unavailable(format!("HTTP {}", head.status)))
        }
        _ => {
            let frames = tokio_stream::iter(first.map(Ok)).chain(BodyStream::new(body));
            Ok(Response::from_parts(head, Body::new(StreamBody::new(frames))))
        }
    }
}

async fn send(channel: &mut Channel, request: Request<Body>) -> Result<Response<Body>, Status> {
    poll_fn(|context| channel.poll_ready(context)).await.map_err(lost)?;
    let response = channel.call(request).await.map_err(lost)?;
    Ok(response.map(|body| Body::new(body.map_err(lost))))
}

/// tonic reports a broken connection under several codes, where gRPC's is `Unavailable`.
fn lost(error: impl Error + 'static) -> Status {
    let causes = successors(Some(&error as &dyn Error), |&cause| cause.source());
    match causes.last().unwrap_or(&error) {
        root if root.is::<TimeoutExpired>() => Status::deadline_exceeded(root.to_string()),
        root => Status::unavailable(format!("cannot reach memoryd: {root}")),
    }
}
