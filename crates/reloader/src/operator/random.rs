//! Randomness from the operating system.

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}

/// 40 random hex digits.
pub fn random_id() -> String {
    hex::encode(random_bytes::<20>())
}
