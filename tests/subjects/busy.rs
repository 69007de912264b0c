// busy MILLISECONDS: formats, hashes and sorts, on a second thread.
use std::collections::HashMap;
use std::time::{Duration, Instant};

struct Index(HashMap<String, u64>);

impl Index {
    #[inline(always)]
    fn add(&mut self, number: u64) {
        *self.0.entry(format!("key {}", number % 5000)).or_insert(0) += number;
    }

    #[inline(never)]
    fn fill(&mut self) -> usize {
        for number in 0..20000 {
            self.add(number);
        }
        let mut keys: Vec<_> = self.0.keys().collect();
        keys.sort();
        keys.len()
    }
}

fn main() {
    let milliseconds = std::env::args().nth(1).unwrap().parse().unwrap();
    let end = Instant::now() + Duration::from_millis(milliseconds);
    println!("ready");
    let worker = std::thread::spawn(move || {
        while Instant::now() < end {
            assert_eq!(Index(HashMap::new()).fill(), 5000);
        }
    });
    worker.join().unwrap();
}
