//! The routes of `--serve`. The page itself is tested in a browser, by `.ci/browser.py`.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::{Sandbox, free_address, wait_until};

fn request(address: &str, line: &str, host: &str) -> String {
    let mut response = String::new();
    if let Ok(mut socket) = TcpStream::connect(address) {
        write!(socket, "{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
    }
    response
}

#[test]
fn the_result_and_metrics_are_served_read_only_to_known_hosts() {
    let (sandbox, address) = (Sandbox::new(), free_address());
    let mut job = sandbox
        .start(&format!("skyline -q 'v min' --serve {}", address.rsplit_once(':').unwrap().1));
    job.send("id,v\na,2\nb,1\n");
    wait_until("the result", || {
        request(&address, "GET /result", "localhost")
            .contains("\"total\":1,\"rows\":[{\"id\":\"b\"")
    });
    assert!(
        request(&address, "GET /metrics", &address).contains("\nskystream_rows_read_total 2\n")
    );
    assert!(request(&address, "GET /result", "rebound.example").starts_with("HTTP/1.1 403"));
    assert!(request(&address, "POST /result", "localhost").starts_with("HTTP/1.1 405"));

    let mut stalled = TcpStream::connect(&address).unwrap();
    write!(stalled, "GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    job.send("c,0\n");
    assert_eq!(job.finish().ok().says(&[&format!("http://{address}/")]).stdout, "id,v\nc,0\n");
}
