//! Functions whose accesses are known. tests/unit/known_types_test.cc reads the comments above them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

pub struct Customer {
    pub id: u64,
    pub tier: u32,
}

pub struct Address {
    pub zip: u32,
    pub floor: u16,
}

pub struct Order {
    pub customer: Box<Customer>,
    pub price: u64,
    pub address: Address,
    pub fees: [u64; 4],
    pub next: Option<Box<Order>>,
}

pub struct Quote {
    pub bid: u64,
    pub ask: u64,
}

pub struct Branch {
    pub key: u64,
    pub lower: Option<Box<Branch>>,
    pub higher: Option<Box<Branch>>,
}

pub struct Meter {
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

pub struct Book {
    pub orders: Vec<Order>,
    pub owned: Vec<Box<Order>>,
    pub returns: Vec<f64>,
    pub tape: VecDeque<Quote>,
    pub quotes: HashMap<u64, Quote>,
    pub levels: BTreeMap<u32, Quote>,
    pub meter: Arc<Meter>,
}

// accesses shop::Order .address.floor
// accesses shop::Order .fees[]
// accesses shop::Order .customer
// accesses shop::Customer .tier
#[no_mangle]
pub fn nested_members(order: &Order, fee: usize) -> u64 {
    u64::from(order.address.floor) + order.fees[fee % 4] + u64::from(order.customer.tier)
}

// accesses shop::Order .price
// accesses shop::Order .next
#[no_mangle]
pub fn own_list(first: &Order) -> u64 {
    std::iter::successors(Some(first), |order| order.next.as_deref()).map(|order| order.price).sum()
}

// accesses shop::Branch .key
// accesses shop::Branch .lower
// accesses shop::Branch .higher
#[no_mangle]
pub fn own_tree(mut tree: Option<&Branch>, key: u64) -> bool {
    while let Some(branch) = tree {
        if branch.key == key {
            return true;
        }
        tree = if key < branch.key { &branch.lower } else { &branch.higher }.as_deref();
    }
    false
}

// accesses shop::Quote .ask
#[no_mangle]
pub fn slice_of_objects(quotes: &[Quote]) -> u64 {
    quotes.iter().fold(1, |product, quote| product * quote.ask)
}

// accesses shop::Book .orders
// accesses shop::Order .price
#[no_mangle]
pub fn vector_of_objects(book: &Book) -> u64 {
    book.orders.iter().map(|order| order.price).sum()
}

// accesses shop::Book .owned
// accesses shop::Order* in shop::Book.owned[] or Box<shop::Order> in shop::Book.owned[]
// accesses shop::Order .address.zip
#[no_mangle]
pub fn vector_of_owners(book: &Book) -> u32 {
    book.owned.iter().map(|order| order.address.zip).sum()
}

// accesses shop::Book .returns
// accesses f64 in shop::Book.returns[]
#[no_mangle]
pub fn vector_of_numbers(book: &Book) -> f64 {
    book.returns.iter().sum()
}

// accesses shop::Book .tape
// accesses shop::Quote .bid
#[no_mangle]
pub fn deque_by_index(book: &Book, place: usize) -> u64 {
    book.tape.get(place).map_or(0, |quote| quote.bid)
}

// accesses shop::Book .quotes
// accesses HashMap<u64, shop::Quote> .control[]
// accesses shop::Quote .ask
// Rust 1.85 steps through the control bytes with a pointer that is not followed.
// may access no type
// Rust 1.63 keeps the iterator on the stack.
// may access Values<u64, shop::Quote>
#[no_mangle]
pub fn hash_map_walk(book: &Book) -> u64 {
    book.quotes.values().map(|quote| quote.ask).sum()
}

// accesses shop::Book .quotes
// accesses HashMap<u64, shop::Quote> .control[]
// accesses HashMap<u64, shop::Quote> .key
// accesses shop::Quote .bid
// may access u64 in id
#[no_mangle]
pub fn hash_map_search(book: &Book, id: u64) -> u64 {
    book.quotes.get(&id).map_or(0, |quote| quote.bid)
}

// accesses shop::Book .levels
// accesses BTreeMap<u32, shop::Quote> .len
// accesses BTreeMap<u32, shop::Quote> .keys[]
// accesses BTreeMap<u32, shop::Quote> .children[]
// accesses shop::Quote .ask
#[no_mangle]
pub fn tree_map_search(book: &Book, price: u32) -> u64 {
    book.levels.get(&price).map_or(0, |quote| quote.ask)
}

// accesses shop::Book .meter
// accesses shop::Meter .received
#[no_mangle]
pub fn count_received(book: &Book) {
    book.meter.received.fetch_add(1, Relaxed);
}

// accesses shop::Book .meter
// accesses Arc<shop::Meter> .strong
#[no_mangle]
pub fn add_owner(book: &Book) -> Arc<Meter> {
    Arc::clone(&book.meter)
}
