// busy.js MILLISECONDS: formats, hashes, sorts and parses.
function fill() {
    const index = new Map();
    for (let number = 0; number < 20000; number++) {
        const key = `key ${number % 5000}`;
        index.set(key, (index.get(key) || 0) + number);
    }
    return JSON.parse(JSON.stringify([...index.keys()].sort())).length;
}

for (let round = 0; round < 30; round++)
    fill();
console.log("ready");
for (const end = Date.now() + Number(process.argv[2]); Date.now() < end;)
    fill();
