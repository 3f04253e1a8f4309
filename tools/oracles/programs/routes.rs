//! A parcel service: it plans routes through a road network, and bills its customers.
//! subjects.py has its commands.

mod routes_census;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::io::BufRead;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::{Duration, Instant};

const SIDE: u32 = 250;
const CUSTOMERS: u64 = 30_000;
const IN_TRANSIT: usize = 40_000;

#[derive(Clone, Copy)]
struct Point {
    x: f32,
    y: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Surface {
    Street,
    Highway,
    Ferry,
}

struct Road {
    to: u32,
    metres: u32,
    surface: Surface,
    uses: u32,
}

struct Junction {
    place: Point,
    roads: Vec<Road>,
    depot: Option<Arc<Depot>>,
}

struct Depot {
    name: String,
    handled: AtomicU64,
}

struct Customer {
    name: String,
    home: u32,
    discount: f64,
    balance: f64,
    depot: Arc<Depot>,
}

struct Parcel {
    customer: String,
    grams: u32,
    price: f64,
    route: Vec<u32>,
}

struct Takings {
    parcels: u64,
    money: f64,
}

/// A node of the tree that counts the parcels of each price.
struct Ranked {
    cents: u64,
    count: u32,
    lower: Option<Box<Ranked>>,
    higher: Option<Box<Ranked>>,
}

trait Tariff {
    fn cost(&self, road: &Road) -> u32;
    fn list(&self, census: &mut routes_census::Census);
}

struct Shortest {
    ferry_penalty: u32,
}

struct Fastest {
    seconds_per_km: [u32; 3],
    congestion: Vec<u32>,
}

impl Tariff for Shortest {
    fn cost(&self, road: &Road) -> u32 {
        road.metres + if road.surface == Surface::Ferry { self.ferry_penalty } else { 0 }
    }

    fn list(&self, census: &mut routes_census::Census) {
        census.record(self);
    }
}

impl Tariff for Fastest {
    fn cost(&self, road: &Road) -> u32 {
        let delay = self.congestion[road.uses as usize % self.congestion.len()];
        road.metres * self.seconds_per_km[road.surface as usize] / 30 + delay
    }

    fn list(&self, census: &mut routes_census::Census) {
        census.record(self);
        census.plain(&self.congestion, "routes::Fastest.congestion[]");
    }
}

#[derive(PartialEq, Eq)]
struct Visit {
    estimate: u32,
    junction: u32,
}

impl Ord for Visit {
    fn cmp(&self, other: &Self) -> Ordering {
        other.estimate.cmp(&self.estimate).then(self.junction.cmp(&other.junction))
    }
}

impl PartialOrd for Visit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

struct Planner {
    frontier: BinaryHeap<Visit>,
    costs: Vec<u32>,
    came_from: Vec<u32>,
    seen_in: Vec<u64>,
    search: u64,
}

impl Planner {
    fn plan(&mut self, junctions: &[Junction], tariff: &dyn Tariff, from: u32, to: u32) -> Vec<u32> {
        self.search += 1;
        self.frontier.clear();
        self.reach(from, from, 0, 0);
        let goal = junctions[to as usize].place;
        while let Some(Visit { junction, .. }) = self.frontier.pop() {
            if junction == to {
                break;
            }
            for road in &junctions[junction as usize].roads {
                let cost = self.costs[junction as usize] + tariff.cost(road);
                let next = road.to as usize;
                if self.seen_in[next] != self.search || cost < self.costs[next] {
                    let place = junctions[next].place;
                    let rest = (place.x - goal.x).abs() + (place.y - goal.y).abs();
                    self.reach(road.to, junction, cost, rest as u32);
                }
            }
        }
        let mut route = vec![to];
        while let Some(&last) = route.last().filter(|&&last| last != from) {
            route.push(self.came_from[last as usize]);
        }
        route.reverse();
        route
    }

    fn reach(&mut self, junction: u32, from: u32, cost: u32, rest: u32) {
        self.seen_in[junction as usize] = self.search;
        self.costs[junction as usize] = cost;
        self.came_from[junction as usize] = from;
        self.frontier.push(Visit { estimate: cost + rest, junction });
    }
}

struct Random {
    state: u64,
}

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        self.state % limit
    }
}

struct Service {
    junctions: Vec<Junction>,
    tariffs: Vec<Box<dyn Tariff>>,
    customers: HashMap<String, Customer>,
    parcels: HashMap<u64, Box<Parcel>>,
    queue: VecDeque<u64>,
    takings: BTreeMap<u32, Takings>,
    prices: Option<Box<Ranked>>,
    planner: Planner,
    random: Random,
    next_parcel: u64,
}

fn customer_name(number: u64) -> String {
    format!("customer-{number:06}")
}

fn build_network(random: &mut Random, depots: &[Arc<Depot>]) -> Vec<Junction> {
    let surfaces = [Surface::Street, Surface::Street, Surface::Highway, Surface::Ferry];
    let mut junctions = Vec::new();
    for number in 0..SIDE * SIDE {
        let (x, y) = (number % SIDE, number / SIDE);
        let neighbours = [(x + 1, y), (x.wrapping_sub(1), y), (x, y + 1), (x, y.wrapping_sub(1))];
        let roads = neighbours.iter().filter(|(x, y)| *x < SIDE && *y < SIDE).map(|(x, y)| Road {
            to: y * SIDE + x,
            metres: 100 + random.below(60) as u32,
            surface: surfaces[random.below(4) as usize],
            uses: 0,
        });
        junctions.push(Junction {
            place: Point { x: x as f32 * 100.0, y: y as f32 * 100.0 },
            roads: roads.collect(),
            depot: (number % 7 == 0).then(|| depots[number as usize % depots.len()].clone()),
        });
    }
    junctions
}

fn rank(mut tree: &mut Option<Box<Ranked>>, cents: u64) {
    while let Some(node) = tree {
        match cents.cmp(&node.cents) {
            Ordering::Less => tree = &mut node.lower,
            Ordering::Greater => tree = &mut node.higher,
            Ordering::Equal => {
                node.count += 1;
                return;
            }
        }
    }
    *tree = Some(Box::new(Ranked { cents, count: 1, lower: None, higher: None }));
}

impl Service {
    fn new() -> Self {
        let mut random = Random { state: 88172645463325252 };
        let depots: Vec<_> = (0..1000)
            .map(|number| Arc::new(Depot { name: format!("depot-{number}"), handled: 0.into() }))
            .collect();
        let junctions = build_network(&mut random, &depots);
        let count = junctions.len();
        let customers = (0..CUSTOMERS).map(|number| {
            let customer = Customer {
                name: customer_name(number),
                home: random.below(count as u64) as u32,
                discount: random.below(20) as f64 / 100.0,
                balance: 0.0,
                depot: depots[number as usize % depots.len()].clone(),
            };
            (customer.name.clone(), customer)
        });
        Service {
            customers: customers.collect(),
            junctions,
            tariffs: vec![
                Box::new(Shortest { ferry_penalty: 80 }),
                Box::new(Fastest { seconds_per_km: [45, 30, 60], congestion: (0..32).collect() }),
            ],
            parcels: HashMap::new(),
            queue: VecDeque::new(),
            takings: BTreeMap::new(),
            prices: None,
            planner: Planner {
                frontier: BinaryHeap::with_capacity(4096),
                costs: vec![0; count],
                came_from: vec![0; count],
                seen_in: vec![0; count],
                search: 0,
            },
            random,
            next_parcel: 0,
        }
    }

    fn accept(&mut self) {
        let name = customer_name(self.random.below(CUSTOMERS));
        let customer = &self.customers[&name];
        let x = (customer.home % SIDE + self.random.below(6) as u32).min(SIDE - 1);
        let y = (customer.home / SIDE + self.random.below(6) as u32).min(SIDE - 1);
        let tariff = &*self.tariffs[self.random.below(2) as usize];
        let route = self.planner.plan(&self.junctions, tariff, customer.home, y * SIDE + x);
        let grams = 100 + self.random.below(5000) as u32;
        let price = (route.len() as f64 + f64::from(grams) / 100.0) * (1.0 - customer.discount);
        self.next_parcel += 1;
        self.parcels.insert(self.next_parcel, Box::new(Parcel { customer: name, grams, price, route }));
        self.queue.push_back(self.next_parcel);
    }

    fn deliver(&mut self) -> Option<()> {
        let parcel = self.parcels.remove(&self.queue.pop_front()?)?;
        for leg in parcel.route.windows(2) {
            let junction = &mut self.junctions[leg[0] as usize];
            junction.roads.iter_mut().find(|road| road.to == leg[1])?.uses += 1;
            if let Some(depot) = &junction.depot {
                depot.handled.fetch_add(1, Relaxed);
            }
        }
        let customer = self.customers.get_mut(&parcel.customer)?;
        customer.balance -= parcel.price;
        let depot = Arc::clone(&customer.depot);
        depot.handled.fetch_add(u64::from(parcel.grams) + depot.name.len() as u64, Relaxed);
        let takings = self.takings.entry(customer.home).or_insert(Takings { parcels: 0, money: 0.0 });
        takings.parcels += 1;
        takings.money += parcel.price;
        rank(&mut self.prices, (parcel.price * 100.0) as u64);
        Some(())
    }

    fn step(&mut self) {
        self.accept();
        if self.queue.len() > IN_TRANSIT {
            self.deliver().expect("a parcel went astray");
        }
    }
}

fn main() {
    let mut service = Box::new(Service::new());
    (0..4 * IN_TRANSIT).for_each(|_| service.step());
    println!("done");
    for line in std::io::stdin().lock().lines() {
        match line.unwrap().split_once(' ').unwrap() {
            ("work", milliseconds) => {
                let end = Instant::now() + Duration::from_millis(milliseconds.parse().unwrap());
                loop {
                    (0..1000).for_each(|_| service.step());
                    if Instant::now() >= end {
                        break;
                    }
                }
            }
            (_, path) => routes_census::take(&service, path),
        }
        println!("done");
    }
}
