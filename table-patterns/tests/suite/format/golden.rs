//! Every row and blob that the story and its sequel leave, exactly.

use std::fmt::Write;

use futures::TryStreamExt;
use table_patterns::{Clock, MemoryBackend, Store, Value};

use crate::collection::all_rows;

async fn dump(store: &Store) -> String {
    let mut text = String::new();
    for table in store.table_names().await.unwrap() {
        writeln!(text, "table {table}").unwrap();
        for row in all_rows(store, &table).await {
            writeln!(text, "  {:?} {:?}", row.partition, row.key).unwrap();
            for (name, value) in &row.properties {
                let shown = match value {
                    Value::String(text) => text.clone(),
                    Value::Binary(bytes) => format!("{bytes:x}"),
                    Value::Boolean(flag) => flag.to_string(),
                    Value::Int32(number) => number.to_string(),
                    Value::Int64(number) => number.to_string(),
                    Value::Double(number) => number.to_string(),
                    Value::DateTime(time) => time.to_rfc3339(),
                    Value::Guid(id) => id.to_string(),
                };
                writeln!(text, "    {name} {} {shown}", value.type_name()).unwrap();
            }
        }
    }
    let mut blobs = store.blobs().list("");
    while let Some(blob) = blobs.try_next().await.unwrap() {
        writeln!(text, "blob {} {}", blob.name, blob.len).unwrap();
    }
    for marker in store.blob_backend().list("~", None).await.unwrap().items {
        writeln!(text, "marker {}", marker.name).unwrap();
    }
    text
}

/// Random ids are part of it. If only they differ, because ids are drawn in another order, the
/// format is intact and the file may follow.
#[tokio::test(start_paused = true)]
async fn the_rows_of_every_pattern_are_laid_out_as_ever() {
    // A blob's id depends on when its store's origin row was written.
    let store = Store::new(MemoryBackend::with_clock(Clock::from_fn(super::story::noon)));
    super::story::tell(&store).await;
    let sequel = dump(&super::sequel::told().await).await;
    assert_eq!(Vec::from_iter(KINDS.split(' ').filter(|kind| !sequel.contains(kind))), [""; 0]);
    let text = format!("{}\nThe sequel, on the rows of format 1\n\n{sequel}", dump(&store).await);
    assert_same("rows-2.txt", include_str!("rows-2.txt"), &text);
}

/// A piece of each kind of row, property and record that format 2 has added.
const KINDS: &str = "\"keys\": \"dropped\" \"hidden\" \"replaced\":[{ \"era\" \"raised\" \"optional\" \
    needs_repair tp_short tp_shape tp_copy_of tp_heir tp_steady ~outbox:! tp_share00 tp_intent ~transaction: committed aborted \
    ~~journal: stuck: \"marks\" \"format-1\" ~~origin ~~clock ~table-patterns/ :expiry.1 \
    ~~erasures tp_erasure00 :scrub :via: ~~upkeep minute: hour: day: retain: \
    ~feed queued: log: \"next\" seen: consumer: set-aside:mailer set-aside:~moves \"bounds\"";

#[tokio::test]
async fn the_rows_of_format_1_read_as_they_were_written() {
    let store = Store::new(MemoryBackend::new());
    super::released::copy_into(&store).await;
    assert_same("rows-1.txt", include_str!("rows-1.txt"), &dump(&store).await);
}

/// Compares today's text with a golden file's, and saves it for a `diff` if they differ.
pub(super) fn assert_same(file: &str, golden: &str, actual: &str) {
    if !actual.lines().eq(golden.lines()) {
        let path = format!("{}/{file}", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, actual).unwrap();
        panic!("today's text differs from tests/suite/format/{file}; it is in {path}");
    }
}
