//! Lists the blocks of a Service, in the form that blocks.py reads.

use super::*;
use std::any::type_name;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::mem::{size_of, size_of_val};

pub struct Census(BufWriter<File>);

fn address<T: ?Sized>(value: &T) -> usize {
    value as *const T as *const u8 as usize
}

impl Census {
    fn note(&mut self, start: usize, size: usize, name: &str, member: &str) {
        writeln!(self.0, "{start:#x}\t{size}\t{name}\t{member}").unwrap();
    }

    pub fn record<T>(&mut self, value: &T) {
        self.plain(std::slice::from_ref(value), "");
    }

    pub fn plain<T>(&mut self, elements: &[T], owner: &str) {
        self.note(address(elements), size_of_val(elements), type_name::<T>(), owner);
    }

    fn part<Container, T>(&mut self, _: &Container, part: &T, member: &str) {
        self.note(address(part), size_of::<T>(), type_name::<Container>(), member);
        self.note(address(part), size_of::<T>(), type_name::<T>(), "?");
    }

    /// The control bytes follow the entries, and one of the table's words points to them.
    fn control<K, V>(&mut self, map: &HashMap<K, V>) {
        let last = map.keys().map(address).max().unwrap();
        let words: &[usize] =
            unsafe { std::slice::from_raw_parts(address(map) as *const _, size_of_val(map) / 8) };
        let control = *words.iter().filter(|&&word| word > last).min().unwrap();
        let buckets = map.capacity().next_power_of_two();
        self.note(control, buckets + 16, type_name::<HashMap<K, V>>(), ".control[]");
    }

    fn depot(&mut self, depot: &Arc<Depot>) {
        let counts = address(&**depot) - 16;
        self.note(counts, 8, type_name::<Arc<Depot>>(), ".strong");
        self.note(counts + 8, 8, type_name::<Arc<Depot>>(), ".weak");
        self.record(&**depot);
    }

    fn tree(&mut self, tree: &Option<Box<Ranked>>) {
        if let Some(node) = tree {
            self.record(&**node);
            self.tree(&node.lower);
            self.tree(&node.higher);
        }
    }

    fn planner(&mut self, planner: &Planner) {
        let visits = planner.frontier.capacity() * size_of::<Visit>();
        if let Some(first) = planner.frontier.peek() {
            self.note(address(first), visits, type_name::<Visit>(), "");
        }
        self.plain(&planner.costs, "routes::Planner.costs[]");
        self.plain(&planner.came_from, "routes::Planner.came_from[]");
        self.plain(&planner.seen_in, "routes::Planner.seen_in[]");
    }
}

pub(super) fn take(service: &Service, path: &str) {
    let mut census = Census(BufWriter::new(File::create(path).unwrap()));
    census.record(service);
    census.planner(&service.planner);
    census.tree(&service.prices);
    census.plain(&service.junctions, "");
    for junction in &service.junctions {
        census.plain(&junction.roads, "");
        junction.depot.iter().for_each(|depot| census.depot(depot));
    }
    census.plain(&service.tariffs, "routes::Service.tariffs[]");
    service.tariffs.iter().for_each(|tariff| tariff.list(&mut census));
    census.control(&service.customers);
    for (name, customer) in &service.customers {
        census.part(&service.customers, name, ".key");
        census.plain(name.as_bytes(), "?");
        census.record(customer);
    }
    census.control(&service.parcels);
    for (number, parcel) in &service.parcels {
        census.part(&service.parcels, number, ".key");
        census.part(&service.parcels, parcel, ".value");
        census.record(&**parcel);
        census.plain(parcel.customer.as_bytes(), "routes::Parcel.customer[]");
        census.plain(&parcel.route, "routes::Parcel.route[]");
    }
    for number in &service.queue {
        census.plain(std::slice::from_ref(number), "routes::Service.queue[]");
    }
    for (home, takings) in &service.takings {
        census.part(&service.takings, home, ".key");
        census.record(takings);
    }
}
