use std::{collections::VecDeque, mem::take, pin::pin};

use prost::Message;
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_stream::{Stream, StreamExt, wrappers::UnboundedReceiverStream};
use tonic::Status;
use uuid::Uuid;

use crate::{
    Client,
    retry::Outage,
    v1::{Dedupe, Memory, Rejection, UpsertRequest, UpsertResponse},
};

const BATCH_BYTES: usize = 2 << 20;
/// Leaves room in a request for the memory that fills the batch.
const LARGEST_BATCH_BYTES: usize = 30 << 20;
/// Keeps a batch of tiny memories far below the server's limit on items.
const LEAST_BYTES: usize = 512;
/// Embedding is slow, so text fills a batch sooner, and its acknowledgement still comes in time.
const UNEMBEDDED_WEIGHT: usize = 16;
const BATCHES_IN_FLIGHT: usize = 4;

/// Told of each durable batch, in order, with its first memory's place in the input.
pub type OnBatch<'a> = &'a mut (dyn FnMut(usize, &UpsertResponse) + Send);

/// Adjusts a bulk upsert. The first four fields are those of each `UpsertRequest`.
#[derive(Default)]
pub struct UpsertOptions<'a> {
    pub space: String,
    pub skip_invalid: bool,
    pub dedupe: Option<Dedupe>,
    pub link_similarity: Option<f64>,
    /// 2 MiB unless given.
    pub batch_bytes: Option<usize>,
    pub on_batch: Option<OnBatch<'a>>,
}

/// What the server has acknowledged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upserted {
    /// Leaves out rejected memories and duplicates.
    pub count: usize,
    pub duplicate_count: usize,
    pub revision: i64,
    /// With the memories' places in the input.
    pub rejections: Vec<Rejection>,
}

impl Client {
    /// Stores any number of memories in atomic batches. After a lost connection it sends the
    /// unacknowledged ones again, and each is applied once.
    pub async fn upsert(
        &self,
        memories: impl IntoIterator<Item = Memory>,
        options: UpsertOptions<'_>,
    ) -> Result<Upserted, Status> {
        self.upsert_stream(tokio_stream::iter(memories), options).await
    }

    /// As [`Client::upsert`], for memories that arrive asynchronously.
    pub async fn upsert_stream(
        &self,
        memories: impl Stream<Item = Memory>,
        options: UpsertOptions<'_>,
    ) -> Result<Upserted, Status> {
        let limit = options.batch_bytes.unwrap_or(BATCH_BYTES).min(LARGEST_BATCH_BYTES);
        let mut pipeline = Pipeline {
            client: self,
            options,
            unanswered: VecDeque::new(),
            call: None,
            sent: 0,
            done: Upserted::default(),
        };
        let (mut memories, mut batch, mut weight) = (pin!(memories), Vec::new(), 0);
        while let Some(memory) = memories.next().await {
            let factor = if memory.vector.is_empty() { UNEMBEDDED_WEIGHT } else { 1 };
            weight += LEAST_BYTES.max(memory.encoded_len() * factor);
            batch.push(memory);
            if weight >= limit {
                weight = 0;
                pipeline.send(take(&mut batch)).await?;
            }
        }
        if !batch.is_empty() {
            pipeline.send(batch).await?;
        }
        pipeline.finish().await
    }
}

/// Keeps a few batches in flight, on one call after another.
struct Pipeline<'a, 'b> {
    client: &'a Client,
    options: UpsertOptions<'b>,
    unanswered: VecDeque<UpsertRequest>,
    call: Option<Call>,
    sent: u32,
    done: Upserted,
}

impl Pipeline<'_, '_> {
    async fn send(&mut self, memories: Vec<Memory>) -> Result<(), Status> {
        let batch = UpsertRequest {
            space: self.options.space.clone(),
            memories,
            request_id: Uuid::new_v4().to_string(),
            skip_invalid: self.options.skip_invalid,
            dedupe: self.options.dedupe,
            link_similarity: self.options.link_similarity,
            first_index: self.sent,
        };
        self.sent += batch.memories.len() as u32;
        self.call().send(&batch);
        self.unanswered.push_back(batch);
        if self.unanswered.len() == BATCHES_IN_FLIGHT {
            self.settle().await?;
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<Upserted, Status> {
        while !self.unanswered.is_empty() {
            self.settle().await?;
        }
        if let Some(mut call) = self.call {
            // Without this, the server would see a cancelled call. No failure can undo the answers.
            call.batches = None;
            call.acks.recv().await;
        }
        Ok(self.done)
    }

    async fn settle(&mut self) -> Result<(), Status> {
        let mut outage = Outage::new(self.client.transport.retry_for);
        let ack = loop {
            let failure = match self.call().acks.recv().await {
                Some(Ok(ack)) => break ack,
                Some(Err(failure)) => failure,
                None => Status::internal("the server ended the call without answering"),
            };
            self.call = None;
            outage.pause_or_fail(failure).await?;
        };
        self.unanswered.pop_front();
        let start = self.done.count + self.done.duplicate_count + self.done.rejections.len();
        if let Some(on_batch) = &mut self.options.on_batch {
            on_batch(start, &ack);
        }
        self.done.count += ack.ids.len() - ack.rejections.len() - ack.duplicates.len();
        self.done.duplicate_count += ack.duplicates.len();
        self.done.revision = ack.revision;
        let placed = |each: Rejection| Rejection { index: each.index + start as i32, ..each };
        self.done.rejections.extend(ack.rejections.into_iter().map(placed));
        Ok(())
    }

    fn call(&mut self) -> &mut Call {
        self.call.get_or_insert_with(|| {
            let call = Call::open(self.client);
            self.unanswered.iter().for_each(|batch| call.send(batch));
            call
        })
    }
}

/// One stream. A task drives it, so that it goes on while the caller's iterator waits.
struct Call {
    batches: Option<mpsc::UnboundedSender<UpsertRequest>>,
    acks: mpsc::UnboundedReceiver<Result<UpsertResponse, Status>>,
    task: JoinHandle<()>,
}

impl Call {
    fn open(client: &Client) -> Self {
        let (batches, outbox) = mpsc::unbounded_channel();
        let (inbox, acks) = mpsc::unbounded_channel();
        let mut stub = client.memory();
        let task = tokio::spawn(async move {
            match stub.upsert(UnboundedReceiverStream::new(outbox)).await {
                Ok(response) => {
                    let mut answers = response.into_inner();
                    while let Some(answer) = answers.next().await {
                        let _ = inbox.send(answer);
                    }
                }
                Err(failure) => drop(inbox.send(Err(failure))),
            }
        });
        Self { batches: Some(batches), acks, task }
    }

    /// If the call has ended, `acks` says why.
    fn send(&self, batch: &UpsertRequest) {
        if let Some(batches) = &self.batches {
            let _ = batches.send(batch.clone());
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.task.abort();
    }
}
