//! Carries out the commands of the shared tests and benchmark, which clients/drivers lists.

use std::{fs, io, time::Duration, time::Instant};

use memoryd::tonic::Status;
use memoryd::tonic::transport::{Certificate, ClientTlsConfig};
use memoryd::{Client, Config, Reason, UpsertOptions, metadata, v1::*};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

type Outcome = Result<Value, Status>;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut client = Client::new(Config::default()).unwrap();
    while let Some(line) = read_line() {
        let c: Value = metadata::decode(&line).unwrap();
        let outcome = match c["op"].as_str().unwrap() {
            "connect" => connect(&mut client, &c),
            "upsert" => upsert(&client, &c).await,
            "put" => put(&client, &c).await,
            "get" => get(&client, &c).await,
            "search" => search(&client, &c).await,
            "watch" => watch(&client, &c).await,
            "save" => save(&client, &c).await,
            "restore" => restore(&client, &c).await,
            "bench" => bench(&client, &c).await,
            other => panic!("{other} is no command"),
        };
        say(match outcome {
            Ok(result) => json!({"result": result}),
            Err(e) => {
                json!({"code": e.code() as i32, "reason": e.reason() as i32, "message": e.message()})
            }
        });
    }
}

fn connect(client: &mut Client, c: &Value) -> Outcome {
    let trust = |path| Certificate::from_pem(fs::read(path).unwrap());
    *client = Client::new(Config {
        address: field(c, "address"),
        tenant: field(c, "tenant"),
        api_key: field(c, "key"),
        tls: c["ca"].as_str().map(|path| ClientTlsConfig::new().ca_certificate(trust(path))),
        retry_for: Duration::from_millis(field(c, "retryMs")),
    })?;
    Ok(json!(true))
}

async fn upsert(client: &Client, c: &Value) -> Outcome {
    let options = UpsertOptions {
        space: field(c, "space"),
        skip_invalid: field(c, "skipInvalid"),
        batch_bytes: field(c, "batchBytes"),
        on_batch: Some(&mut |start, ack| tell(json!({"start": start, "ids": ack.ids}))),
        ..UpsertOptions::default()
    };
    let done = client.upsert(c["memories"].as_array().unwrap().iter().map(encode), options).await?;
    let rejected: Vec<_> = done.rejections.iter().map(|each| each.index).collect();
    Ok(json!({"count": done.count, "rejected": rejected}))
}

async fn put(client: &Client, c: &Value) -> Outcome {
    let change = Some(mutation::Change::Put(encode(&c["memory"])));
    let mutations = vec![Mutation { change, expected_revision: field(c, "expected") }];
    let response =
        client.memory().commit(CommitRequest { mutations, ..Default::default() }).await?;
    Ok(json!(response.get_ref().revision))
}

async fn get(client: &Client, c: &Value) -> Outcome {
    let request =
        GetRequest { space: field(c, "space"), ids: field(c, "ids"), ..Default::default() };
    let mut pages = client.memory().get(request).await?.into_inner();
    let mut found = Vec::new();
    while let Some(page) = pages.message().await? {
        found.extend(page.memories.iter().map(decode));
    }
    Ok(json!(found))
}

async fn search(client: &Client, c: &Value) -> Outcome {
    let least = Scalar { kind: Some(scalar::Kind::Integer(field(c, "least"))) };
    let condition = Condition { field: field(c, "field"), test: Some(condition::Test::Gte(least)) };
    let filter =
        Filter { scopes: vec![field(c, "scope")], r#where: vec![condition], ..Filter::default() };
    let request = SearchRequest {
        query: field(c, "query"),
        vector: field(c, "vector"),
        mode: field(c, "mode"),
        filter: Some(filter),
        ..SearchRequest::default()
    };
    Ok(json!(hits(client, request).await?))
}

async fn watch(client: &Client, c: &Value) -> Outcome {
    let mut changes = client.history().watch(WatchRequest::default()).await?.into_inner();
    tell(json!(changes.message().await?.unwrap().token));
    let mut events = Vec::new();
    while events.len() < field(c, "count") {
        for event in changes.message().await?.unwrap().events {
            events.push(match event.change {
                Some(event::Change::Put(memory)) => decode(&memory),
                Some(event::Change::DeletedId(id)) => json!(id),
                _ => Value::Null,
            });
        }
    }
    Ok(json!(events))
}

async fn save(client: &Client, c: &Value) -> Outcome {
    let mut parts = client.snapshot().save(SaveRequest {}).await?.into_inner();
    let mut file = Vec::new();
    while let Some(part) = parts.message().await? {
        file.extend(part.chunk);
    }
    fs::write(field::<String>(c, "path"), file)?;
    Ok(json!(true))
}

async fn restore(client: &Client, c: &Value) -> Outcome {
    let parts: Vec<_> = fs::read(field::<String>(c, "path"))?
        .chunks(1 << 16)
        .map(|chunk| RestoreRequest { chunk: chunk.to_vec(), replace: false })
        .collect();
    let response = client.snapshot().restore(tokio_stream::iter(parts)).await?;
    Ok(json!(response.get_ref().memory_count))
}

async fn bench(client: &Client, c: &Value) -> Outcome {
    let file = fs::read(field::<String>(c, "path"))?;
    let numbers: Vec<_> = file.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let mut vectors = numbers.chunks(field(c, "size")).map(<[f32]>::to_vec);
    let rows = field::<Vec<String>>(c, "ids").into_iter().zip(field::<Vec<String>>(c, "texts"));
    let memories = rows.zip(&mut vectors).map(|((id, content), vector)| Memory {
        id,
        content,
        vector,
        ..Memory::default()
    });

    let start = Instant::now();
    client.upsert(memories, UpsertOptions::default()).await?;
    let (mut seconds, mut found) = (vec![start.elapsed().as_secs_f64()], Vec::new());
    for vector in vectors {
        let start = Instant::now();
        found.push(hits(client, SearchRequest { vector, ..Default::default() }).await?);
        seconds.push(start.elapsed().as_secs_f64());
    }
    Ok(json!({"seconds": seconds, "found": found}))
}

async fn hits(client: &Client, request: SearchRequest) -> Result<Vec<String>, Status> {
    let mut pages = client.memory().search(request).await?.into_inner();
    let mut ids = Vec::new();
    while let Some(page) = pages.message().await? {
        ids.extend(page.hits.into_iter().map(|hit| hit.memory.unwrap().id));
    }
    Ok(ids)
}

fn encode(row: &Value) -> Memory {
    let metadata = row.get("metadata").map(|value| metadata::encode(value).unwrap());
    Memory {
        id: field(row, "id"),
        content: field(row, "content"),
        scope: field(row, "scope"),
        vector: field(row, "vector"),
        metadata_json: metadata.unwrap_or_default(),
        ..Memory::default()
    }
}

fn decode(memory: &Memory) -> Value {
    let metadata: Value = metadata::decode(&memory.metadata_json).unwrap();
    json!({"id": memory.id, "content": memory.content, "metadata": metadata})
}

fn field<T: DeserializeOwned + Default>(object: &Value, name: &str) -> T {
    object.get(name).map_or_else(T::default, |value| T::deserialize(value).unwrap())
}

fn tell(progress: Value) {
    say(json!({"progress": progress}));
    read_line();
}

fn say(message: Value) {
    println!("{}", metadata::encode(&message).unwrap());
}

fn read_line() -> Option<String> {
    io::stdin().lines().next().map(Result::unwrap)
}
