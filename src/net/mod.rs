//! What connections to servers share, whether they read or write.

pub mod address;
pub mod health;
pub mod pauses;
pub mod secrets;
pub mod socket;
pub mod tls;
