// An order book: customers in a hash map, open orders by price in a tree, and reports over both.
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;

public class Orders {
  record Product(String name, int category, long cents) {}

  record Line(Product product, int quantity) {}

  record Order(Customer customer, List<Line> lines, long total) {}

  static final class Customer {
    final ArrayDeque<Order> recent = new ArrayDeque<>();
    long spent;
  }

  static final int CUSTOMERS = 200_000;
  static final int OPEN_ORDERS = 100_000;

  final Random random = new Random(1);
  final List<Product> products = new ArrayList<>();
  final Map<String, Customer> customers = new HashMap<>();
  final TreeMap<Long, Order> open = new TreeMap<>();
  final Map<Integer, Long> revenue = new HashMap<>();

  Customer anyCustomer() {
    return customers.computeIfAbsent("customer-" + random.nextInt(CUSTOMERS), name -> new Customer());
  }

  void place(long serial) {
    List<Line> lines = new ArrayList<>();
    long total = 0;
    for (int count = 1 + random.nextInt(5); count > 0; count--) {
      Line line = new Line(products.get(random.nextInt(products.size())), 1 + random.nextInt(3));
      lines.add(line);
      total += line.product().cents() * line.quantity();
    }
    Order order = new Order(anyCustomer(), lines, total);
    order.customer().recent.addLast(order);
    if (order.customer().recent.size() > 3) order.customer().recent.removeFirst();
    open.put(total << 32 | serial & 0xffffffffL, order);
  }

  void ship() {
    Map.Entry<Long, Order> entry = open.ceilingEntry((long) random.nextInt(60_000) << 32);
    if (entry == null) entry = open.lastEntry();
    Order order = open.remove(entry.getKey());
    order.customer().spent += order.total();
    for (Line line : order.lines())
      revenue.merge(line.product().category(), line.product().cents() * line.quantity(), Long::sum);
  }

  int statement() {
    return anyCustomer().recent.stream()
        .flatMap(order -> order.lines().stream())
        .map(Line::product)
        .max(Comparator.comparingLong(Product::cents))
        .map(product -> product.name().length())
        .orElse(0);
  }

  public static void main(String[] arguments) {
    Orders book = new Orders();
    for (int id = 0; id < 100_000; id++)
      book.products.add(new Product("product-" + id, id % 500, 100 + book.random.nextInt(9900)));
    for (long serial = 0; ; serial++) {
      book.place(serial);
      if (book.open.size() > OPEN_ORDERS) book.ship();
      if (serial % 4 == 0) book.anyCustomer().spent -= book.statement();
      if (serial == 1_000_000) System.out.println("ready");
    }
  }
}
