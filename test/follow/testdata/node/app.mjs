// Serves a team's page through the ORM that its argument names, on a pool of two connections.
import http from "node:http";
import pg from "pg";
import { recorder } from "settle-client/reads";

const url = process.env.DATABASE_URL;
const pool = () => new pg.Pool({ connectionString: url, max: 2 });
const page = (team, members, badges) => ({ name: team.name, members: members.map(m => m.name), badges: badges.map(b => b.name).sort() });
let options, query;

const prisma = async isApart => {
  const { PrismaPg } = await import("@prisma/adapter-pg");
  const { PrismaClient } = await import("./generated/index.js");
  const db = new PrismaClient({ adapter: new PrismaPg(pool()) });
  if (isApart) options = { prisma: db };
  let tick;
  return async id => {
    await (tick ??= new Promise(resolve => setTimeout(() => resolve((tick = undefined)), 2))); // so that calls are merged
    const team = await db.team.findUnique({ where: { id }, include: { members: { orderBy: { id: "asc" } } } });
    return team && page(team, team.members, team.private ? await db.badge.findMany({ where: { member: { teamId: id } } }) : []);
  };
};

const orms = {
  async pg() {
    const db = pool();
    query = sql => db.query(sql);
    return id => new Promise((resolve, reject) => {
      db.query("select name, private from team where id = $1", [id], (error, { rows: [team] } = { rows: [] }) => {
        if (error || !team) return error ? reject(error) : resolve(null);
        db.connect((error, client, release) => {
          if (error) return reject(error);
          client.query({ text: "select id, name from member where team_id = $1 order by id", values: [id], callback(error, members) {
            release();
            if (error) return reject(error);
            const badges = team.private ? db.query("select name from badge where member_id = any($1)", [members.rows.map(m => m.id)]) : { rows: [] };
            Promise.resolve(badges).then(({ rows }) => resolve(page(team, members.rows, rows)), reject);
          } });
        });
      });
    });
  },
  async knex() {
    const db = (await import("knex")).default({ client: "pg", connection: url, pool: { min: 0, max: 2 } });
    return id => db.transaction(async tx => {
      const team = await tx("team").where({ id }).first();
      if (!team) return null;
      const members = await tx("member").where({ team_id: id }).orderBy("id");
      return page(team, members, team.private ? await tx("badge").whereIn("member_id", members.map(m => m.id)) : []);
    }, { isolationLevel: "repeatable read" });
  },
  async sequelize() {
    const { Sequelize, DataTypes: { STRING, BOOLEAN } } = await import("sequelize");
    const db = new Sequelize(url, { logging: false, pool: { max: 2 }, define: { freezeTableName: true, timestamps: false } });
    const [Team, Member, Badge] = [db.define("team", { name: STRING, private: BOOLEAN }), db.define("member", { name: STRING }), db.define("badge", { name: STRING })];
    Team.hasMany(Member, { foreignKey: "team_id" });
    Badge.belongsTo(Member, { foreignKey: "member_id" });
    return async id => {
      const team = await Team.findByPk(id, { include: Member, order: [[Member, "id"]] });
      return team && page(team, team.members, team.private ? await Badge.findAll({ where: { member_id: team.members.map(m => m.id) } }) : []);
    };
  },
  async drizzle() {
    const { eq } = await import("drizzle-orm");
    const { pgTable, integer, text, boolean } = await import("drizzle-orm/pg-core");
    const db = (await import("drizzle-orm/node-postgres")).drizzle(pool());
    const teams = pgTable("team", { id: integer(), name: text(), private: boolean() });
    const members = pgTable("member", { id: integer(), teamId: integer("team_id"), name: text() });
    const badges = pgTable("badge", { memberId: integer("member_id"), name: text() });
    return async id => {
      const [[team], its] = await Promise.all([db.select().from(teams).where(eq(teams.id, id)), db.select().from(members).where(eq(members.teamId, id)).orderBy(members.id)]);
      const won = db.select({ name: badges.name }).from(badges).innerJoin(members, eq(members.id, badges.memberId)).where(eq(members.teamId, id));
      return team && page(team, its, team.private ? await won : []);
    };
  },
  prisma: () => prisma(false),
  "prisma-apart": () => prisma(true),
};

const load = await orms[process.argv[2]]();
const record = recorder(pg, options);
const server = http.createServer(async (request, response) => {
  const [, how, id, times = 1] = request.url.split("/");
  const loadOften = async () => {
    for (let i = 1; i < times; i++) await load(Number(id));
    return load(Number(id));
  };
  try {
    if (how === "two-in-one") return void response.end(JSON.stringify(await record(() => query("set lock_timeout = 5000; select name from team").then(Boolean))));
    if (how === "moved") await record(() => load(1)).then(() => query("select move()"));
    response.end(JSON.stringify(await (how === "plain" ? loadOften() : record(loadOften))));
  } catch (error) {
    response.writeHead(500).end(String(error));
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
