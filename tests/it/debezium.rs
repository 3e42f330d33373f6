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
fn a_composite_key_is_compared_by_name() {
    let row = json!({ "a": 1, "b": 2, "price": 1 });
    let update = |after| {
        let events =
            [event("t", "c", Value::Null, row.clone()), event("t", "u", row.clone(), after)];
        let sandbox = Sandbox::with("e.jsonl", lines(&events));
        let best =
            sandbox.run("skyline e.jsonl -q 'price min' --latest-by a,b --select price --to csv");
        best.ok().stdout
    };
    assert_eq!(update(json!({ "b": 1, "a": 2, "price": 5 })), "price\n5\n");
    assert_eq!(update(json!({ "b": 2, "a": 1, "price": 5 })), "price\n5\n");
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

const JOB: &str = "-q 'price min' --latest-by id";

#[test]
fn keys_and_truncations_belong_to_their_table() {
    let row = |table, op, row: Value| {
        event(
            table,
            op,
            if op == "d" { row.clone() } else { Value::Null },
            if op == "c" { row } else { Value::Null },
        )
    };
    let mut events = vec![
        row("offers", "c", json!({ "id": 1, "price": 5 })),
        row("offers", "c", json!({ "id": 2, "price": 6 })),
        row("customers", "c", json!({ "id": 1 })),
        row("customers", "d", json!({ "id": 1 })),
        row("audit", "t", Value::Null),
    ];
    for flags in ["", "-w 3 --block-size 1", "--where \"source.table = 'offers'\""] {
        assert_eq!(skyline("in.jsonl", lines(&events), &format!("{JOB} {flags}")), "1");
    }
    events.push(row("offers", "t", Value::Null));
    assert_eq!(skyline("in.jsonl", lines(&events), JOB), "");
}

#[test]
fn events_are_known_behind_notices_and_when_flattened_or_in_a_string() {
    let changes = [
        event("offers", "c", Value::Null, json!({ "id": 1, "price": 5 })),
        event("offers", "c", Value::Null, json!({ "id": 2, "price": 1 })),
        event("offers", "d", json!({ "id": 2 }), Value::Null),
    ];
    let in_strings = changes.clone().map(|mut event| {
        for side in ["before", "after"] {
            event[side] =
                if event[side].is_null() { Value::Null } else { event[side].to_string().into() };
        }
        event
    });
    let flattened = [
        json!({ "id": 1, "price": 5 }),
        json!({ "id": 2, "price": 1 }),
        json!({ "id": 2, "price": 0, "__deleted": "true" }),
    ];
    let notices = [
        json!({ "ts_ms": 1 }),
        json!({ "source": { "connector": "mysql" }, "ddl": "create table offers", "tableChanges": [] }),
        json!({ "status": "BEGIN", "id": "1", "event_count": null, "data_collections": null }),
    ];
    for changes in [changes, in_strings, flattened] {
        let sandbox = Sandbox::with("in.jsonl", lines(&notices).repeat(30) + &lines(&changes));
        assert_eq!(
            sandbox.run(&format!("skyline in.jsonl {JOB} --to jsonl")).says(&["90 notices"]).ids(),
            "1"
        );
        let mut live = sandbox.start(&format!("skyline {JOB} --to jsonl"));
        live.send(&lines(&notices[..1]));
        std::thread::sleep(std::time::Duration::from_millis(50));
        live.send(&lines(&changes));
        assert_eq!(live.finish().ids(), "1");
        let unknown = "{\"hello\":1}\n".repeat(30) + &lines(&changes);
        assert_eq!(skyline("in.jsonl", unknown, &format!("{JOB} --format debezium")), "1");
    }
    let late_delete = "{\"id\":1,\"price\":5}\n".repeat(30)
        + "{\"id\":2,\"price\":1}\n{\"id\":2,\"__deleted\":\"true\"}\n";
    assert_eq!(skyline("in.jsonl", late_delete, JOB), "1");
}

#[test]
fn a_value_that_was_not_logged_is_a_bad_row_where_it_is_read() {
    let events = lines(&[event(
        "offers",
        "u",
        Value::Null,
        json!({ "id": 1, "price": 5, "notes": "__debezium_unavailable_value" }),
    )]);
    assert_eq!(skyline("in.jsonl", &events, JOB), "1");
    for flags in ["--where \"notes != 'sold'\"", "--select notes", "--by notes"] {
        refused(
            "in.jsonl",
            &events,
            &format!("{JOB} {flags}"),
            1,
            &["\"notes\"", "REPLICA IDENTITY FULL"],
        );
    }
    let sandbox = Sandbox::with("in.jsonl", &events);
    sandbox.write("q.csv", "name,query,where\nana,price min,\nbo,price min,notes != 'sold'\n");
    let output = sandbox
        .run("skyline in.jsonl --queries q.csv --latest-by id")
        .fails(1, &["stopping the query \"bo\""]);
    assert!(output.stdout.contains("\"ana\""));
}
