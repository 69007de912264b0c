import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;

/** Busy MILLISECONDS: formats, hashes and sorts. */
public class Busy {
    static int fill() {
        HashMap<String, Integer> index = new HashMap<>();
        for (int number = 0; number < 20000; number++)
            index.merge("key " + number % 5000, number, Integer::sum);
        ArrayList<String> keys = new ArrayList<>(index.keySet());
        Collections.sort(keys);
        return keys.size();
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 30; round++)
            fill();
        System.out.println("ready");
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        while (System.currentTimeMillis() < end)
            fill();
    }
}
