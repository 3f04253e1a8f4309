// Like visit.c. A test writes item.rs.
#![allow(dead_code)]
include!("item.rs");

#[inline(never)]
fn visit_items(items: &[Item], random: &mut u64) -> i64 {
    let mut sum = 0i64;
    for _ in 0..100_000 {
        *random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
        let item = &items[(*random >> 33) as usize & (items.len() - 1)];
        sum = sum.wrapping_add(item.id).wrapping_add(item.price).wrapping_add(item.stock as i64);
    }
    sum
}

fn main() {
    let count: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut items: Vec<Item> = (0..count).map(|_| unsafe { std::mem::zeroed() }).collect();
    items.iter_mut().for_each(|item| item.id = 1);
    let mut random = 1;
    let sum = (0..150).fold(0, |sum, _| sum ^ visit_items(&items, &mut random));
    println!("{} {}", std::mem::size_of::<Item>(), sum);
}
