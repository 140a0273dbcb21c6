/// 32 bits that follow from `value`, and differ from `key` to `key`.
#[inline(always)]
pub fn scramble(key: u64, value: u64) -> u32 {
    let product = u128::from(key ^ value) * 0x9e37_79b9_7f4a_7c15;
    (((product >> 64) as u64 ^ product as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}
