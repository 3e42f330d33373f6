//! The numbers of rows and entities, which give their order in the input.

/// A row number has the position within its partition in this many low bits, and the partition in the rest.
pub const PARTITION_SHIFT: u32 = 48;

/// The partition of the row numbered `n`, and its number there.
pub fn split_number(n: u64) -> (u64, u64) {
    (n >> PARTITION_SHIFT, n & ((1 << PARTITION_SHIFT) - 1))
}

/// The most keys or entities that one row counts under.
pub const MAX_ELEMENTS: usize = 1 << ELEMENT_BITS;
const ELEMENT_BITS: u32 = 14;

/// The number of an entity whose last row is `n`. With `each(…)`, one row can be the last of several entities, so
/// the low bits are left free for the position among them. Only 40 bits remain for the row's position in its
/// partition.
pub fn entity_number(n: u64) -> u64 {
    let (partition, number) = split_number(n);
    (partition << 40 | number) << ELEMENT_BITS
}

/// The `n` that an [`entity_number`] was made from.
pub fn last_row(entity: u64) -> u64 {
    let n = entity >> ELEMENT_BITS;
    (n >> 40) << PARTITION_SHIFT | n & ((1 << 40) - 1)
}

/// The id of a row that has none of its own.
pub fn row_label(n: u64, partitioned: bool) -> String {
    let (partition, number) = split_number(n);
    if partitioned { format!("{partition}:{number}") } else { number.to_string() }
}

/// The numbers of all entities whose last row is `n`.
pub fn entity_numbers(n: u64) -> std::ops::RangeInclusive<u64> {
    entity_number(n)..=entity_number(n) + (MAX_ELEMENTS as u64 - 1)
}
