//! MQTT against a scripted broker, for what Mosquitto does not do. `services.rs` has the real one.

use std::io::{Read, Write};
use std::net::TcpListener;

use bytes::BytesMut;
use rumqttc::mqttbytes::QoS;
use rumqttc::mqttbytes::v4::{
    ConnAck, ConnectReturnCode, Packet, Publish, SubAck, SubscribeReasonCode,
};

use crate::remote::ALL;
use crate::support::{Sandbox, repository};

/// A packet id, whether it is a redelivery, and the row's id and value.
type Sent = (u16, bool, &'static str, u32);

/// Sends each list on a connection of its own, and hangs up once all are acknowledged. After that it refuses the login.
fn broker(has_session: bool, connections: Vec<Vec<Sent>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (number, mut socket) in listener.incoming().flatten().enumerate() {
            let (mut unread, mut room) = (BytesMut::new(), [0; 1024]);
            let mut left = connections.get(number).into_iter().flatten();
            let session_present = has_session || number > 0;
            let mut next = || {
                left.next().map(|&(pkid, dup, id, value)| {
                    Packet::Publish(Publish {
                        pkid,
                        dup,
                        ..Publish::new(
                            if id == "é" { id } else { "t" },
                            QoS::AtLeastOnce,
                            format!("{{\"id\":\"{id}\",\"v\":{value}}}"),
                        )
                    })
                })
            };
            loop {
                let answers = match Packet::read(&mut unread, 1024) {
                    Ok(Packet::Connect(_)) if number >= connections.len() => vec![Some(
                        Packet::ConnAck(ConnAck::new(ConnectReturnCode::NotAuthorized, false)),
                    )],
                    Ok(Packet::Connect(_)) => vec![
                        Some(Packet::ConnAck(ConnAck::new(
                            ConnectReturnCode::Success,
                            session_present,
                        ))),
                        session_present.then(&mut next).flatten(),
                    ],
                    Ok(Packet::Subscribe(asked)) => {
                        let qos = asked.filters[0].qos;
                        let granted =
                            SubAck::new(asked.pkid, vec![SubscribeReasonCode::Success(qos)]);
                        vec![
                            Some(Packet::SubAck(granted)),
                            (qos == QoS::AtLeastOnce).then(&mut next).flatten(),
                        ]
                    }
                    Ok(Packet::PubAck(_)) => match next() {
                        None => break,
                        message => vec![message],
                    },
                    Ok(_) => continue,
                    Err(_) => match socket.read(&mut room) {
                        Ok(length @ 1..) => {
                            unread.extend_from_slice(&room[..length]);
                            continue;
                        }
                        _ => break,
                    },
                };
                let mut bytes = BytesMut::new();
                answers
                    .iter()
                    .flatten()
                    .for_each(|packet| _ = packet.write(&mut bytes, 1024).unwrap());
                socket.write_all(&bytes).unwrap();
            }
        }
    });
    address
}

#[test]
fn a_redelivery_is_compared_with_the_last_message_of_its_id() {
    let address = broker(
        false,
        vec![
            vec![(1, false, "a", 20), (1, false, "a", 30)],
            // The first is new, though the id has had its like. The second has come before.
            vec![(1, true, "a", 20)],
            vec![(1, true, "a", 20), (1, false, "a", 20)],
        ],
    );
    Sandbox::new()
        .run(&format!("{ALL} mqtt://{address}/t"))
        .fails(1, &["refuses the login", "4 rows read", "1 repeated message"]);
}

#[test]
fn a_session_that_an_earlier_release_stored_goes_on() {
    let stored = std::fs::read(repository("tests/fixtures/format-3/broker.journal")).unwrap();
    let address = broker(true, vec![vec![(2, true, "b", 2), (3, true, "c", 3)]]);
    Sandbox::with("saved/journal-1", stored)
        .run(&format!("{ALL} --emit final mqtt://{address}/t --checkpoint saved"))
        .fails(1, &["was away for", "3 rows read", "1 repeated message"]);
}

#[test]
fn a_named_session_may_have_other_topics_and_other_clients() {
    for (filter, rows) in [("t", "1 row read"), ("é/%23", "2 rows read"), ("+", "3 rows read")] {
        let address = broker(
            true,
            vec![vec![(1, false, "a", 1)], vec![(2, false, "é", 2)], vec![(3, false, "é", 3)]],
        );
        Sandbox::new()
            .run(&format!("{ALL} mqtt://{address}/{filter} --client-id x"))
            .fails(1, &[rows, "the same --client-id"]);
    }
}

#[test]
fn retained_messages_are_asked_for_until_two_answers_agree() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut socket, mut unread, mut room) =
            (listener.accept().unwrap().0, BytesMut::new(), [0; 1024]);
        // The broker drops the rest of a burst at these places.
        let mut cuts = [1200, 1500, 1100, 1500].into_iter();
        let publish = |topic: String, row: String, retain| {
            Packet::Publish(Publish { retain, ..Publish::new(topic, QoS::AtMostOnce, row) })
        };
        while let Ok(length @ 1..) = socket.read(&mut room) {
            unread.extend_from_slice(&room[..length]);
            let mut answers = Vec::new();
            while let Ok(packet) = Packet::read(&mut unread, 1024) {
                match packet {
                    Packet::Connect(_) => answers
                        .push(Packet::ConnAck(ConnAck::new(ConnectReturnCode::Success, false))),
                    Packet::Subscribe(asked) => {
                        let qos = asked.filters[0].qos;
                        answers.push(Packet::SubAck(SubAck::new(
                            asked.pkid,
                            vec![SubscribeReasonCode::Success(qos)],
                        )));
                        match qos {
                            QoS::AtMostOnce => answers.extend((0..cuts.next().unwrap()).map(|n| {
                                publish(format!("d/{n}"), format!("{{\"v\":{n}}}"), true)
                            })),
                            _ => answers.push(publish(
                                "d/0".to_owned(),
                                r#"{"id":"live","v":-1}"#.to_owned(),
                                false,
                            )),
                        }
                    }
                    _ => {}
                }
            }
            let mut bytes = BytesMut::new();
            answers.iter().for_each(|packet| _ = packet.write(&mut bytes, 1024).unwrap());
            socket.write_all(&bytes).unwrap();
        }
    });
    let sandbox = Sandbox::new();
    sandbox
        .start(&format!("skyline -q 'v min' mqtt://{address}/d/#"))
        .await_output(r#""id":"live","n":1501"#);
}
