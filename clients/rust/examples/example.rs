//! Stores memories in bulk, searches them, and reads an error's reason.

use memoryd::v1::{DescribeRequest, ErrorReason, Memory, SearchRequest};
use memoryd::{Client, Config, Reason, UpsertOptions, metadata};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::new(Config {
        address: std::env::var("MEMORYD_SERVER").unwrap_or(Config::default().address),
        tenant: Some("example".into()),
        ..Config::default()
    })?;

    let metadata_json = metadata::encode(&json!({"account": (1_i64 << 53) + 1}))?;
    let contents = ["Zoë prefers aisle seats", "Deploys freeze on Fridays"];
    let notes = contents.iter().enumerate().map(|(n, content)| Memory {
        id: n.to_string(),
        content: content.to_string(),
        metadata_json: metadata_json.clone(),
        ..Memory::default()
    });
    let stored = client.upsert(notes, UpsertOptions::default()).await?;
    println!("stored {}", stored.count);

    let search = SearchRequest { query: "aisle or window?".into(), limit: 1, ..Default::default() };
    let mut pages = client.memory().search(search).await?.into_inner();
    while let Some(page) = pages.message().await? {
        for memory in page.hits.into_iter().filter_map(|hit| hit.memory) {
            let metadata: Value = metadata::decode(&memory.metadata_json)?;
            println!("{} {}", memory.content, metadata["account"]);
        }
    }

    let describe = DescribeRequest { space: "nowhere".into(), filter: None };
    match client.memory().describe(describe).await {
        Err(status) if status.reason() == ErrorReason::SpaceNotFound => println!("no such space"),
        other => println!("{}", other?.get_ref().count),
    }
    Ok(())
}
