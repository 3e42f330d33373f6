//! Debezium's events, in the forms that its documentation shows.

use serde_json::{Value, json};

use crate::support::{Sandbox, refused, skyline};

fn event(table: &str, op: &str, before: Value, after: Value) -> Value {
    json!({ "before": before, "after": after, "source": { "connector": "postgresql", "table": table }, "op": op, "ts_ms": 1 })
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

#[test]
fn deletes_truncations_and_changed_keys_take_rows_back() {
    let offer = |op, id: u64, price: u64| {
        event("offers", op, Value::Null, json!({ "id": id, "price": price }))
    };
    let mut events = vec![offer("r", 1, 10), offer("r", 2, 20), offer("c", 3, 30)];
    for (event, best) in [
        (event("offers", "d", json!({ "id": 1, "price": 0 }), Value::Null), "2"),
        (Value::Null, "2"),
        (json!({ "schema": null, "payload": null }), "2"),
        (
            event("offers", "u", json!({ "id": 2, "price": 20 }), json!({ "id": 4, "price": 40 })),
            "3",
        ),
        (event("users", "c", Value::Null, json!({ "name": "x" })), "3"),
        (event("users", "d", json!({ "name": "x" }), Value::Null), "3"),
        (event("users", "t", Value::Null, Value::Null), "3"),
        (event("offers", "t", Value::Null, Value::Null), ""),
        (offer("c", 5, 50), "5"),
    ] {
        events.push(event);
        for key in ["id", "after.id", "source.table,id"] {
            let flags = format!(
                "-q 'price min' --latest-by {key} --where \"source.table = 'offers' and price is not missing\" -w 2"
            );
            assert_eq!(
                skyline("e.jsonl", lines(&events), &flags),
                best,
                "{key}, after {}",
                events.len()
            );
        }
    }
    refused(
        "e.jsonl",
        lines(&events),
        "-q 'price min' --on-error skip",
        2,
        &["--latest-by", "--format jsonl"],
    );
    assert_eq!(skyline("e.jsonl", lines(&events[..4]), "-q 'after.price min' --format jsonl"), "1");
    let keyed = [offer("c", 1, 10), event("offers", "d", json!({ "id": 1 }), Value::Null)];
    refused(
        "e.jsonl",
        lines(&keyed),
        "-q 'price min' --latest-by price --on-error skip",
        2,
        &["line 2", "primary key"],
    );
}

#[test]
fn wire_forms_are_read_by_the_schema_or_refused() {
    let columns = json!([
        { "field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } },
        { "field": "rate", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal" },
        { "field": "day", "type": "int32", "name": "io.debezium.time.Date" },
        { "field": "seen", "type": "int64", "name": "io.debezium.time.MicroTimestamp" },
    ]);
    let row = json!({ "id": 1, "price": "B88=", "rate": { "scale": 3, "value": "+w==" }, "day": 20454, "seen": 1_767_225_600_500_000_u64 });
    let bare = event("offers", "c", Value::Null, row);
    let whole = json!({ "schema": { "fields": [{ "field": "after", "fields": columns }] }, "payload": bare });
    let job = "skyline e.jsonl -q 'payload.after.price min' --latest-by id --select price,rate,day,seen --where \"day = '2026-01-01'\" --to csv";
    assert_eq!(
        Sandbox::with("e.jsonl", lines(&[whole])).run(job).ok().stdout,
        "price,rate,day,seen\n19.99,-0.005,2026-01-01T00:00:00Z,2026-01-01T00:00:00.5Z\n"
    );
    refused(
        "e.jsonl",
        lines(&[bare]),
        "-q 'price min' --latest-by id --on-error skip",
        2,
        &["base64", "decimal.handling.mode"],
    );
}
